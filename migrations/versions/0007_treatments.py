"""Hold what an arm sends, and what a rollout made the default, as one value: a treatment."""

import sqlalchemy as sa
from alembic import context, op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0007"
down_revision = "0006"

PART = {"postgresql": "arm.treatment #>> '{{{}}}'", "sqlite": "json_extract(arm.treatment, '$.{}')"}
JOINED = {
    "postgresql": "jsonb_build_object('recipe', treatment, 'quotation_model', quotation_model)",
    "sqlite": "json_object('recipe', json(treatment), 'quotation_model', quotation_model)",
}


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    op.execute("ALTER TABLE arms RENAME COLUMN recipe TO treatment")
    op.execute(f"UPDATE arms SET treatment = {JOINED[dialect]}")
    json = sa.JSON().with_variant(JSONB(), "postgresql")
    op.add_column("rollouts", sa.Column("treatment", json, server_default=sa.text("'{}'"), nullable=False))
    op.execute("UPDATE rollouts SET treatment = (SELECT treatment FROM arms WHERE arms.id = rollouts.arm_id)")

    name = PART[dialect].format("recipe,name" if dialect == "postgresql" else "recipe.name")
    view = context.script.get_revision("0002").module.ARMS.format(recommender=name)
    view = view.replace(
        "arm.quotation_model", PART[dialect].format("quotation_model") + " AS quotation_model"
    )
    if dialect == "postgresql":  # Replaced in place, so that analysts' grants survive.
        op.execute(f"CREATE OR REPLACE VIEW report_arms AS {view}")
    else:
        op.execute("DROP VIEW report_arms")
        op.execute(f"CREATE VIEW report_arms AS {view}")
    op.execute("ALTER TABLE arms DROP COLUMN quotation_model")
