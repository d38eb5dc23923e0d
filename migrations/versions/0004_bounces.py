"""Store why each email was refused, the spikes that held a send, and the sender's postal address."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

STATE = sa.String(32)

# Earlier bounces kept no reason. Each is tied to the latest send that bounced, so it can be lifted by send.
EARLIER_BOUNCES = """
INSERT INTO refused_emails
(user_id, address, send_id, reason, account, suppression_id, created_at)
SELECT users.id, users.email, max(deliveries.send_id), 'unknown', '', suppressions.id, suppressions.created_at
FROM suppressions
JOIN users ON users.email = suppressions.email
JOIN deliveries ON deliveries.user_id = users.id
JOIN events ON events.delivery_id = deliveries.id AND events.kind = 'bounce'
WHERE suppressions.reason = 'bounce'
GROUP BY users.id, users.email, suppressions.id, suppressions.created_at
"""


def upgrade() -> None:
    op.add_column("mail_server", sa.Column("postal_address", sa.Text(), server_default="", nullable=False))
    op.create_table(
        "refused_emails",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("user_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("send_id", sa.Integer(), nullable=True),
        sa.Column("reason", STATE, nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("suppression_id", sa.Integer(), nullable=True),
        sa.Column("review", STATE, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_refused_emails_user_id")),
        sa.ForeignKeyConstraint(["send_id"], ["sends.id"], name=op.f("fk_refused_emails_send_id")),
        sa.ForeignKeyConstraint(
            ["suppression_id"],
            ["suppressions.id"],
            name=op.f("fk_refused_emails_suppression_id"),
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_refused_emails")),
        sa.UniqueConstraint(
            "user_id", "send_id", "reason", name=op.f("uq_refused_emails_user_id_send_id_reason")
        ),
    )
    op.create_index(op.f("ix_refused_emails_send_id_review"), "refused_emails", ["send_id", "review"])
    op.create_index(op.f("ix_refused_emails_suppression_id"), "refused_emails", ["suppression_id"])
    op.create_table(
        "spikes",
        sa.Column("send_id", sa.Integer(), nullable=False),
        sa.Column("kind", STATE, nullable=False),
        sa.Column("share", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["send_id"], ["sends.id"], name=op.f("fk_spikes_send_id")),
        sa.PrimaryKeyConstraint("send_id", "kind", name=op.f("pk_spikes")),
    )
    op.execute(EARLIER_BOUNCES)
