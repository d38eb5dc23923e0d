"""A send, for the terminal."""

from collections.abc import Sequence

import click

from digestlab import formats
from digestlab.database import current_session
from digestlab.mail.outbox import outbox_folder
from digestlab.record.sends import get_send
from digestlab.record.tables import Channel
from digestlab.sending.dispatch.report import SendReport, common_errors
from digestlab.sending.lists.effects import RuleEffect
from digestlab.sending.lists.summary import ArmSummary
from digestlab.terminal import (
    print_json,
    print_table,
    warn,
)


def print_report(outcome: SendReport, as_json: bool) -> None:
    session = current_session()
    for warning in outcome.warnings:
        warn(warning)
    for state, error, count in common_errors(session, get_send(session, outcome.key)):
        warn(f"{count:,} {state}: {error}")
    if as_json:
        print_json(outcome)
        return
    print_arms(outcome.arms)
    print_rules(outcome.rules)
    counts = ", ".join(
        f"{count:,} {state}" for state, count in outcome.deliveries if count or state == "sent"
    )
    click.echo(f"“{outcome.key}” is {outcome.state}: {counts}.")
    if outcome.channel is Channel.OUTBOX:
        click.echo(f"No mail server was set, so its emails are in {outbox_folder(outcome.key)}.")


def print_arms(arms: Sequence[ArmSummary]) -> None:
    rows = [
        (arm.label, arm.treatment, f"{arm.recipients:,}", formats.percent(arm.padded_share)) for arm in arms
    ]
    print_table(["Arm", "Sends", "Recipients", "Padded items"], rows)


def print_rules(rules: Sequence[RuleEffect]) -> None:
    if rules:
        rows = [
            (rule.rule, f"{rule.users:,}", f"{rule.removed_per_user:,.1f}", rule.in_words) for rule in rules
        ]
        print_table(["Rule", "Users it affects", "Candidates it keeps from each", ""], rows)
