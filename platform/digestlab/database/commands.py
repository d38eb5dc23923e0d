import click

from digestlab.database import current_database, schema


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
def upgrade() -> None:
    """Bring the database's tables up to this release."""
    if copy := schema.copy_if_outdated(current_database().engine):
        click.echo(f"The database as it was is in {copy}.")
    schema.upgrade(current_database().engine)
    click.echo("The database is up to date.")
