"""The `digestlab` command. Each subcommand lives with its feature, and is imported when it is asked for."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module

import click
from flask import has_app_context
from flask.cli import AppGroup
from sqlalchemy.exc import OperationalError

from digestlab.errors import InputError

# A command, where it is defined, and then the features that add subcommands to it.
COMMANDS: dict[str, tuple[str, ...]] = {
    "analyze": ("results.commands:analyze",),
    "bounces": ("bounces.commands:bounces",),
    "config": ("settings.commands:config",),
    "db": ("database.commands:db", "views.commands"),
    "demo": ("demo.commands:demo",),
    "document": ("catalog.commands:document", "newsletters.commands"),
    "encode": ("recommending.commands:encode",),
    "encoder": ("evaluation.commands:encoder",),
    "evaluate": ("evaluation.commands:evaluate",),
    "events": ("tracking.commands:events",),
    "experiment": ("experiments.commands:experiment", "results.commands"),
    "export": ("views.commands:export",),
    "holdout": ("experiments.commands.holdouts:holdout", "results.commands"),
    "import": ("importing.commands:import_",),
    "metric": ("metrics.commands:metric",),
    "newsletter": ("newsletters.commands:newsletter",),
    "operator": ("operators.commands:operator",),
    "programme": ("programme.commands:programme",),
    "quotes": ("quotations.commands:quotes",),
    "recommend": ("recommending.commands:recommend",),
    "rule": ("newsletters.commands:rule",),
    "send": ("sending.commands:send",),
    "sends": ("sending.commands:sends", "scheduling.commands"),
    "serve": ("operations.commands:serve",),
    "suppressions": ("audience.commands:suppressions",),
    "user": ("privacy.commands:user",),
    "worker": ("jobs.commands:worker",),
}


class Commands(AppGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        if has_app_context():  # Under `flask`, which has made the app already.
            ctx.with_resource(_running())
        definition, *additions = COMMANDS[name]
        module, attribute = definition.split(":")
        for addition in additions:
            import_module(f"digestlab.{addition}")
        return getattr(import_module(f"digestlab.{module}"), attribute)


@contextmanager
def _running() -> Iterator[None]:
    """A command's transaction, and plain words for what the machine or the database refuses."""
    from digestlab.database.dialects import DISK_FULL, is_disk_full
    from digestlab.database.transactions import one_transaction

    try:
        with one_transaction() if has_app_context() else nullcontext():
            yield
    except (OperationalError, sqlite3.OperationalError) as error:
        cause = f"The database is not available: {getattr(error, 'orig', error)}"
        raise InputError(DISK_FULL if is_disk_full(error) else cause) from error
    except BrokenPipeError:
        raise  # Click ends quietly on this one.
    except OSError as error:
        raise InputError(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="digestlab")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Find out which recommender to mail, and mail it."""
    from digestlab.app import create_base_app
    from digestlab.audit.log import act_as
    from digestlab.operations.logs import set_up_logging

    set_up_logging()
    # The demo makes its own settings, so that it can't touch a real database or mail server.
    if ctx.invoked_subcommand not in ("demo", "config"):
        ctx.with_resource(create_base_app(ctx.obj).app_context())
        act_as("command line")
    ctx.with_resource(_running())
