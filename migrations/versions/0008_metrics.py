"""Keep conversions, how far they are known, and the team's own metrics. Show conversions in a view."""

import sqlalchemy as sa
from alembic import context, op

revision = "0008"
down_revision = "0007"

# A send that is still leaving has no end yet.
IS_BEFORE_CLOSE = {
    "postgresql": "c.converted_at < s.finished_at + s.attribution_days * INTERVAL '24 hours'",
    "sqlite": "round(julianday(c.converted_at) - julianday(s.finished_at) - s.attribution_days, 8) < 0",
}
CONVERSIONS = """
    SELECT * FROM (
        SELECT e.key AS experiment, arm.name AS arm, {user_id} AS user_id, c.name, c.converted_at, c.value, (
            SELECT min(es.number) FROM experiment_sends es JOIN sends s ON s.id = es.send_id
            WHERE es.experiment_id = e.id AND (s.finished_at IS NULL OR {is_before_close})
        ) AS send_number
        FROM assignments a
        JOIN experiments e ON e.id = a.experiment_id AND e.kind = 'ab'
        JOIN arms arm ON arm.id = a.arm_id
        JOIN users u ON u.id = a.user_id
        JOIN experiment_sends entered ON entered.experiment_id = e.id AND entered.number = a.first_send
        JOIN sends first_send ON first_send.id = entered.send_id
        JOIN conversions c ON c.user_id = a.user_id AND c.converted_at >= first_send.started_at
    ) AS since_entry WHERE send_number IS NOT NULL
"""


def upgrade() -> None:
    op.create_table(
        "conversions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("converted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("value", sa.Double(), server_default="0", nullable=False),
        sa.Column("conversion_id", sa.Text(), nullable=True),
        sa.Column("refund", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_conversions_user_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_conversions")),
        sa.UniqueConstraint(
            "conversion_id", "name", "refund", name=op.f("uq_conversions_conversion_id_name_refund")
        ),
    )
    for columns in (["user_id", "converted_at"], ["name", "converted_at", "user_id", "value"]):
        op.create_index(f"ix_conversions_{'_'.join(columns)}", "conversions", columns)
    op.create_table(
        "feeds",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("known_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("currency", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_feeds")),
    )
    op.create_table(
        "metrics",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("conversion", sa.Text(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("lower_is_better", sa.Boolean(), nullable=False),
        sa.Column("cap", sa.Double(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_metrics")),
    )
    query = CONVERSIONS.format(
        user_id=context.script.get_revision("0002").module.USER_ID,
        is_before_close=IS_BEFORE_CLOSE[op.get_bind().dialect.name],
    )
    op.execute(f"CREATE VIEW report_conversions AS {query}")
