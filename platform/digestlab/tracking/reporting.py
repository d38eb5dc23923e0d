"""How far an exported send's clicks are known, when the team's own provider is the one that sees them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.record.tables import Channel, Delivery, Outcome, Send
from digestlab.tracking.tables import Event, EventKind

PROMPT = timedelta(minutes=5)
"""Clicks that are all reported this soon come from a webhook, or the like, which will bring the rest too."""
_FOREVER = datetime(9000, 1, 1, tzinfo=UTC)


def note_reported_clicks(session: Session, clicks: Iterable[tuple[int, datetime]]) -> None:
    """By their send's id and their time. A report is taken to hold all of that send's clicks so far."""
    now, prompt = clock.now(), defaultdict[int, bool](lambda: True)
    for send_id, at in clicks:
        prompt[send_id] &= abs(now - at) <= PROMPT
    for send_id, live in sorted(prompt.items()):
        until = _FOREVER if live else now
        behind = Send.clicks_known_until.is_(None) | (Send.clicks_known_until < until)
        exported = update(Send).where(Send.id == send_id, Send.channel == Channel.EXPORT, behind)
        session.connection().execute(exported.values(clicks_known_until=until))


def unreported_sends(session: Session, ends: Mapping[str, datetime], opens_will_do: bool) -> list[str]:
    """Of these sends, by key, the exported ones whose clicks aren't known up to their end."""
    exported = select(Send.id, Send.key, Send.clicks_known_until).filter_by(channel=Channel.EXPORT)
    return [
        key
        for send_id, key, known in session.execute(exported.where(Send.key.in_(ends)).order_by(Send.id)).all()
        if (known < ends[key] if known else not _is_seen_here(session, send_id, opens_will_do))
    ]


def _is_seen_here(session: Session, send_id: int, opens_will_do: bool) -> bool:
    """Whether a send of which no provider has reported a click had our own links, or nothing to track."""
    kinds = [EventKind.CLICK, *[EventKind.OPEN] * opens_will_do]
    tracked = select(Delivery.id).where(Delivery.send_id == send_id, Delivery.tracked)
    own = exists().where(Event.delivery_id.in_(tracked), Event.source.is_(None), Event.kind.in_(kinds))
    # Outcomes outlast their events, and events come before their outcomes.
    clicked = exists().where(Outcome.send_id == send_id, Outcome.any_clicks != 0)
    return bool(session.scalar(select(clicked | ~tracked.exists() | own)))
