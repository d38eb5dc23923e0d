"""Layers, holdouts, dropped arms, each email's treatment, experiments' notes, and the tallies of sends."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0012"
down_revision = "0011"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")


def upgrade() -> None:
    op.create_table(
        "routes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("fingerprint", sa.Text(), nullable=False, unique=True),
        sa.Column("treatment", JSON, nullable=False),
    )
    op.create_table(
        "route_arms",
        sa.Column("arm_id", sa.Integer(), sa.ForeignKey("arms.id"), primary_key=True),
        sa.Column("route_id", sa.Integer(), sa.ForeignKey("routes.id"), primary_key=True),
    )
    op.create_table(
        "send_tallies",
        sa.Column("send_id", sa.Integer(), sa.ForeignKey("sends.id"), primary_key=True),
        sa.Column("counted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("counts", JSON, nullable=False),
    )
    op.create_table(
        "document_tallies",
        sa.Column("send_id", sa.Integer(), sa.ForeignKey("send_tallies.send_id"), primary_key=True),
        sa.Column("document_id", sa.Integer(), primary_key=True),
        sa.Column("shown", sa.Integer(), nullable=False),
        sa.Column("clicks", sa.Integer(), nullable=False),
        sa.Column("expected", sa.Double(), nullable=False),
    )
    added = {
        "experiments": [sa.Column(name, sa.Text()) for name in ("layer", "hypothesis", "conclusion")],
        "arms": [sa.Column("dropped_at", sa.DateTime(timezone=True)), sa.Column("last_send", sa.Integer())],
        "deliveries": [
            sa.Column("route_id", sa.Integer()),
            sa.Column("explored", sa.Integer()),
            sa.Column("propensity", sa.Double()),
        ],
        "outcomes": [sa.Column("route_id", sa.Integer())],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
