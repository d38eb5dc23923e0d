"""Newsletters, with their subscriptions, rules and pins. What was there becomes the newsletter `default`."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0009"
down_revision = "0008"

JSON = sa.JSON().with_variant(JSONB(), "postgresql")
TIME = sa.DateTime(timezone=True)
EMPTY = sa.text("'{}'")


def upgrade() -> None:
    op.create_table(
        "newsletters",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Text(), nullable=False, unique=True),
        sa.Column("title", sa.Text(), server_default="", nullable=False),
        sa.Column("audience", JSON, server_default=EMPTY, nullable=False),
        sa.Column("opt_in", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("overrides", JSON, server_default=EMPTY, nullable=False),
    )
    op.execute("INSERT INTO newsletters (key) VALUES ('default')")
    op.create_table(
        "subscriptions",
        sa.Column("user_id", sa.Integer(), sa.ForeignKey("users.id"), primary_key=True),
        sa.Column("newsletter_id", sa.Integer(), sa.ForeignKey("newsletters.id"), primary_key=True),
        sa.Column("subscribed", sa.Boolean(), server_default=sa.true(), nullable=False),
        sa.Column("left_at", TIME),
    )
    op.create_table(
        "rules",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("newsletter_id", sa.Integer(), sa.ForeignKey("newsletters.id")),
        sa.Column("condition", JSON, nullable=False),
    )
    op.create_table(
        "pins",
        sa.Column("newsletter_id", sa.Integer(), sa.ForeignKey("newsletters.id"), primary_key=True),
        sa.Column("document_id", sa.Integer(), sa.ForeignKey("documents.id"), primary_key=True),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("until", TIME),
    )
    op.create_table(
        "catalog_revision",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False),
    )
    op.execute("INSERT INTO catalog_revision (id, number) VALUES (1, 0)")
    op.create_table(
        "list_imports",
        sa.Column("recommender", sa.Text(), primary_key=True),
        sa.Column("imported_at", TIME, nullable=False),
    )
    added = {
        "documents": [
            sa.Column("summary", sa.Text()),
            sa.Column("image_url", sa.Text()),
            sa.Column("attributes", JSON, server_default=EMPTY, nullable=False),
            sa.Column("expires_at", TIME),
            sa.Column("withdrawn_at", TIME),
            sa.Column("redirect_url", sa.Text()),
        ],
        "deliveries": [
            sa.Column("pinned", sa.BigInteger(), server_default="0", nullable=False),
            sa.Column("because", JSON),
            sa.Column("due_at", TIME),
        ],
        "sends": [
            sa.Column("newsletter_id", sa.Integer(), server_default="1", nullable=False),
            sa.Column("local_time", sa.Text()),
            sa.Column("rests_until", TIME),
        ],
        "experiments": [sa.Column("newsletter_id", sa.Integer(), server_default="1", nullable=False)],
        "schedule": [sa.Column("lead_seconds", sa.Integer())],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    redirected = sa.text("redirect_url IS NOT NULL")
    op.create_index(
        "ix_documents_withdrawn_at",
        "documents",
        ["withdrawn_at"],
        postgresql_where=redirected,
        sqlite_where=redirected,
    )
    op.execute("ALTER TABLE schedule RENAME COLUMN weekday TO weekdays")
    op.execute("UPDATE schedule SET weekdays = 1 << weekdays")
