"""How far the team's own data is known. What has yet to arrive must not decide a test."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from digestlab import clock, formats
from digestlab.audit.log import record
from digestlab.catalog.tables import Read
from digestlab.database.dialects import upsert
from digestlab.errors import InputError
from digestlab.metrics.registry import Metric
from digestlab.metrics.sources import Reads, Source
from digestlab.metrics.tables import Feed

NEVER = clock.as_utc(datetime.fromisoformat("1970-01-01"))
LAPSED = timedelta(weeks=8)
"""A team that has brought no read for this long is taken to bring none."""


def known_until(session: Session, source: Source, start: datetime) -> datetime | None:
    """For a period from `start`. None if there is nothing to wait for, and `NEVER` if nothing has come."""
    if source.feed is None:
        return None
    known = session.scalar(select(Feed.known_until).filter_by(name=source.feed)) or NEVER
    if not isinstance(source, Reads):
        return known
    imported = select(func.max(Read.read_at)).where(Read.delivery_id.is_(None), Read.read_at <= clock.now())
    latest = session.scalar(imported) or NEVER
    return max(known, latest) if latest > start - LAPSED else None


def horizons(session: Session, metrics: Iterable[Metric], start: datetime) -> dict[str, datetime]:
    """How far each feed that the metrics wait for is known."""
    sources = {metric.source.feed: metric.source for metric in metrics}
    known = {feed: known_until(session, source, start) for feed, source in sources.items()}
    return {feed: until for feed, until in known.items() if feed and until}


def advance(session: Session, feed: str, until: datetime) -> None:
    later = case((Feed.known_until < until, until), else_=Feed.known_until)
    row = upsert(session, Feed).values(name=feed, known_until=until)
    session.execute(row.on_conflict_do_update(index_elements=["name"], set_={"known_until": later}))


def declare_complete(session: Session, metric: Metric, until: datetime | None = None) -> datetime:
    """For data so rare that no later row may come to show it. By default, up to now."""
    until = until or clock.now()
    if metric.source.feed is None:
        raise InputError(f"{metric.key} comes from the emails themselves, so nothing waits for its data.")
    if until > clock.now():
        raise InputError(f"{formats.moment(until)} is still to come, so its data can't be complete.")
    advance(session, metric.source.feed, until)
    record(session, "declared complete", metric.source.feed, until=until.isoformat())
    return until
