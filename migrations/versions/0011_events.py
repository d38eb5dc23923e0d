"""Opens and clicks that a mail provider reports."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("events", sa.Column("source", sa.String(32), nullable=True))
    op.add_column("events", sa.Column("flag", sa.String(32), nullable=True))
