"""Keep the quotations that fit each user's conversation, so that a model reads it once."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0016"
down_revision = "0015"

INTEGERS = sa.JSON(none_as_null=True).with_variant(postgresql.ARRAY(sa.Integer()), "postgresql")


def upgrade() -> None:
    op.create_table(
        "quotation_shortlists",
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("places", INTEGERS, nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_quotation_shortlists_user_id")),
        sa.PrimaryKeyConstraint("user_id", "model", name=op.f("pk_quotation_shortlists")),
    )
