"""Changes to the tables of experiments."""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
