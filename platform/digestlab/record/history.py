"""Every email whose opens and clicks are known, imported or our own, and counts of them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Label,
    Select,
    Subquery,
    false,
    func,
    select,
    true,
    union_all,
)

from digestlab.audience.tables import PastEmail
from digestlab.record.tables import Delivery, DeliveryState, Outcome, Send


def past_deliveries(before: datetime) -> Subquery:
    """Rows of (user_id, send, sent_at, opened, clicked, proxied), counting people only. `settle` first.

    As in results, an email that bounced and was never opened was not delivered.
    """
    imported = select(
        PastEmail.user_id,
        PastEmail.send,
        PastEmail.sent_at,
        (PastEmail.opened | PastEmail.clicked).label("opened"),
        PastEmail.clicked,
        false().label("proxied"),
    ).where(PastEmail.sent_at < before)
    our_own = (
        select(
            Delivery.user_id,
            Send.key,
            Delivery.sent_at,
            func.coalesce(Outcome.opened, false()),
            func.coalesce(Outcome.clicks, 0) != 0,
            func.coalesce(Outcome.proxied, false()),
        )
        .join(Send, Send.id == Delivery.send_id)
        .outerjoin(Outcome, Outcome.delivery_id == Delivery.id)
        .where(Delivery.tracked, Delivery.state == DeliveryState.SENT, Delivery.sent_at < before)
        .where(func.coalesce(Outcome.opened | ~Outcome.bounced, true()))
    )
    return union_all(imported, our_own).subquery("past_deliveries")


def email_conditions(emails: FromClause) -> dict[str, ColumnElement[bool]]:
    """The emails that each count takes, under the names that `digestlab_analysis.RATES` read."""
    opened, observed = emails.c.opened | emails.c.clicked, ~emails.c.proxied
    return {
        "delivered": true(),
        "opened": opened,
        "clicked": emails.c.clicked,
        "observed": observed,
        "observed_opened": observed & opened,
        "observed_clicked": observed & emails.c.clicked,
    }


def email_counts(emails: FromClause) -> list[Label[int]]:
    return [func.count().filter(taken).label(name) for name, taken in email_conditions(emails).items()]


def counts_by_user(emails: FromClause) -> Select[*tuple[Any, ...]]:
    return select(emails.c.user_id, *email_counts(emails)).group_by(emails.c.user_id)
