"""Give a document its status, and a job the page that it was started from."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("documents", sa.Column("status", sa.Text(), server_default="published", nullable=False))
    op.add_column("jobs", sa.Column("origin_url", sa.Text()))
