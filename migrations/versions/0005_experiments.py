"""Keep the sends that were cancelled too early to count, and name both arms of an interleaved email."""

import sqlalchemy as sa
from alembic import context, op

revision = "0005"
down_revision = "0004"

# An interleaving experiment's users are stored under its first arm, though their emails are both arms'.
ARM = """
    CASE WHEN e.kind = 'interleaving'
    THEN arm.name || ' + ' || (SELECT name FROM arms WHERE experiment_id = e.id AND position = 1)
    ELSE arm.name END AS arm
"""
# Each piece of the views' first SQL that changes, and what it becomes.
CHANGES = {
    "arm.name AS arm": ARM,
    "GROUP BY ": "GROUP BY e.id, ",
    "JOIN arms arm ON arm.experiment_id = es.experiment_id": (
        "JOIN arms arm ON arm.experiment_id = es.experiment_id AND (e.kind = 'ab' OR arm.position = 0)"
    ),
}


def upgrade() -> None:
    op.create_table(
        "discounted_sends",
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("send_id", sa.Integer(), nullable=False),
        sa.Column("emails", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("fk_discounted_sends_experiment_id")
        ),
        sa.ForeignKeyConstraint(["send_id"], ["sends.id"], name=op.f("fk_discounted_sends_send_id")),
        sa.PrimaryKeyConstraint("experiment_id", "send_id", name=op.f("pk_discounted_sends")),
    )
    # Only a cache of counted results, which have new figures now. The stored looks are in another table.
    op.execute("DELETE FROM result_snapshots")

    first, dialect = context.script.get_revision("0002").module, op.get_bind().dialect.name
    for name in ("arm_sends", "users", "deliveries", "items"):
        query = getattr(first, name.upper()).format(**first.DIALECTS[dialect])
        for old, new in CHANGES.items():
            query = query.replace(old, new)
        if dialect == "postgresql":  # Replaced in place, so that analysts' grants survive.
            op.execute(f"CREATE OR REPLACE VIEW report_{name} AS {query}")
        else:
            op.execute(f"DROP VIEW report_{name}")
            op.execute(f"CREATE VIEW report_{name} AS {query}")
