"""Keep a no as a keyed hash of its address, how each header was read, and the choices made for an upload."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0003"
down_revision = "0002"

JSON = sa.JSON().with_variant(postgresql.JSONB(), "postgresql")


def upgrade() -> None:
    op.create_table(
        "refusals",
        sa.Column("address_hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("address_hash", "kind", name=op.f("pk_refusals")),
    )
    op.create_table(
        "readings",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("header_hash", sa.Text(), nullable=False),
        sa.Column("options", JSON, nullable=False),
        sa.PrimaryKeyConstraint("kind", "header_hash", name=op.f("pk_readings")),
    )
    op.add_column("uploads", sa.Column("choices", JSON, nullable=True))
