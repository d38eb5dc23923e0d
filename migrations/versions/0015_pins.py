"""Find a send's emails with pins without reading the others."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    has_pins = sa.text("pinned <> 0")
    op.create_index(
        "ix_deliveries_send_id", "deliveries", ["send_id"], postgresql_where=has_pins, sqlite_where=has_pins
    )
