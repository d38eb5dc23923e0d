"""Keep a no as a keyed hash of its address, how each header was read, and the choices made for an upload.

Users whose plain no was filed as an attribute, and who were mailed all the same, are unsubscribed.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0003"
down_revision = "0002"

JSON = sa.JSON().with_variant(postgresql.JSONB(), "postgresql")

TRUE, FALSE = ["1", "true", "yes", "oui", "vrai"], ["0", "false", "no", "non", "faux"]
LEFT = ["blocklisted", "blacklisted", "bounced", "complained", "désabonnée", "désinscrite"]
REFUSALS = {
    "désinscrit": TRUE,
    "désinscrite": TRUE,
    "désabonnée": TRUE,
    "do_not_contact": TRUE,
    "donotcontact": TRUE,
    "email_blacklisted": TRUE,
    "email_disabled": TRUE,
    "email_opt_out": TRUE,
    "hasoptedoutofemail": TRUE,
    "unsubscribed_from_all_email": TRUE,
    "subscribed_to_emails": FALSE,
    "status": LEFT,
    "statut": LEFT,
}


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

    users = sa.table("users", sa.column("subscribed", sa.Boolean()), sa.column("attributes", JSON))
    said_no = (
        sa.func.lower(users.c.attributes[name].as_string()).in_(words) for name, words in REFUSALS.items()
    )
    op.execute(users.update().where(users.c.subscribed, sa.or_(*said_no)).values(subscribed=False))
