"""Keep past days' conversions as arrays, and how far a provider has reported each exported send's clicks."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

ARRAYS = ("user_ids", "times", "amounts")


def upgrade() -> None:
    op.create_table(
        "conversion_packs",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("day", sa.DateTime(timezone=True), nullable=False),
        *(sa.Column(name, sa.LargeBinary(), nullable=False) for name in ARRAYS),
        sa.PrimaryKeyConstraint("name", "day", name=op.f("pk_conversion_packs")),
    )
    if op.get_bind().dialect.name == "postgresql":
        for name in ARRAYS:  # Not compressed, which would take longer to undo than to read.
            op.execute(f"ALTER TABLE conversion_packs ALTER COLUMN {name} SET STORAGE EXTERNAL")
    op.add_column("sends", sa.Column("clicks_known_until", sa.DateTime(timezone=True), nullable=True))
    # A look that has been taken stands, so no earlier send starts to wait.
    op.execute("UPDATE sends SET clicks_known_until = '9000-01-01 00:00:00.000000' WHERE channel = 'export'")
