"""Storing conversions so that none counts twice, however often and by whichever way it comes."""

import unicodedata

import pandas as pd
from sqlalchemy import FromClause, delete, exists, func, select, update
from sqlalchemy.orm import Session

from digestlab import clock, formats
from digestlab.errors import InputError
from digestlab.importing.merge import add_missing, merge
from digestlab.importing.report import EXAMPLES, Changes
from digestlab.importing.terms import terms_of
from digestlab.metrics.feeds import NEVER, advance
from digestlab.metrics.packs import pack, unpack
from digestlab.metrics.sources import Conversions
from digestlab.metrics.tables import Conversion, Feed

_ALIKE = ("user_id", "name", "converted_at", "value")
_SAME_ID = ("conversion_id", "name", "refund")


def as_name(text: str) -> str:
    """A name as a file's is read."""
    return unicodedata.normalize("NFKC", text).strip().lower().rstrip(". ")


def with_identity(frame: pd.DataFrame) -> pd.DataFrame:
    """A conversion is known by its id or, with none, by everything else about it."""
    kinds = {"conversion_id": "str", "currency": "str", "value": "float64"}
    frame = frame.assign(**{name: None for name in kinds if name not in frame}).astype(kinds)
    # pandas writes the id 1 as 1.0 once its column has a gap.
    ids = frame["conversion_id"].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    value, refund = frame["value"].mask(ids.isna(), frame["value"].fillna(0.0)), frame["value"] < 0
    user, name, time = (frame[column].astype("str") for column in _ALIKE[:3])
    identity = ids + refund.map({True: " (refund)", False: ""}).astype("str") + ", " + name
    identity = identity.fillna(user + ", " + name + ", " + time + ", " + value.astype("str"))
    return frame.assign(conversion_id=ids, value=value, refund=refund, conversion=identity)


def store_conversions(session: Session, rows: FromClause) -> Changes:
    _follow_feeds(session, rows)
    named = select(rows).where(rows.c.conversion_id.is_not(None)).subquery()
    unnamed = select(rows).where(rows.c.conversion_id.is_(None)).subquery()
    same_id = (getattr(Conversion, name) == named.c[name] for name in _SAME_ID)
    moving = select(Conversion.name, Conversion.converted_at)
    unpack(session, moving.where(*same_id, Conversion.converted_at != named.c.converted_at))
    unpack(session, select(rows.c.name, rows.c.converted_at))
    # What first came with no id, and now has one, is the same conversion.
    twins = select(Conversion.id).where(
        Conversion.conversion_id.is_(None),
        *(getattr(Conversion, name) == named.c[name] for name in _ALIKE[:3]),
        Conversion.value == func.coalesce(named.c.value, 0),
    )
    replaced = session.connection().execute(
        delete(Conversion).where(Conversion.id.in_(twins.correlate(None)))
    )
    merged = merge(session, Conversion, named, _SAME_ID)
    renamed = min(replaced.rowcount, merged.created)
    added = add_missing(session, Conversion, unnamed, _ALIKE)
    if terms_of(session).is_file:  # Calls to the API are many and small, and leave it to a worker.
        for name in session.scalars(select(rows.c.name).distinct()).all():
            pack(session, name)
    return Changes(merged.created - renamed + added.created, merged.updated + renamed, merged.empty_cells)


def notes_on_conversions(session: Session, rows: FromClause) -> list[str]:
    value, notes = func.coalesce(rows.c.value, 0), []
    counts = func.count().filter(value == 0), func.count().filter(value < 0)
    names = select(rows.c.name, func.count(), *counts, func.sum(value), func.max(rows.c.converted_at))
    for name, count, empty, refunds, total, latest in session.execute(
        names.group_by(rows.c.name).order_by(rows.c.name).limit(EXAMPLES)
    ):
        note = f"“{name}”: {count:,}, worth {total:,.2f} in all, the latest on {formats.day(latest)}."
        if 0 < empty < count:
            note += f" With no value, or zero: {empty:,}."
        if refunds == count:
            note += " All are refunds, which come off a sum only under the name of what they refund."
        notes.append(note)
    if early := session.scalar(select(func.count()).where(rows.c.converted_at > clock.now())):
        notes.append(f"Dated in the future: {early:,}. Check the time zone, and the order of day and month.")
    rival = exists().where(
        *(getattr(Conversion, name) == rows.c[name] for name in (*_ALIKE[:3], "refund")),
        Conversion.value != rows.c.value,
    )
    doubtful = select(func.count()).select_from(rows).where(rows.c.conversion_id.is_(None), rival)
    if rivals := session.scalar(doubtful):
        notes.append(
            f"Rows with the user, name and time of another conversion, but another value: {rivals:,}. Both "
            "count. A value can be corrected only under a conversion_id."
        )
    return notes


def _follow_feeds(session: Session, rows: FromClause) -> None:
    """Each name is known up to its latest row. One that is dated in the future shows nothing."""
    latest = func.max(rows.c.converted_at).filter(rows.c.converted_at <= clock.now())
    summary = select(rows.c.name, latest, func.min(rows.c.currency), func.max(rows.c.currency))
    for name, until, *given in session.execute(summary.group_by(rows.c.name)).all():
        feed = Conversions(name).feed
        advance(session, feed, until or NEVER)
        earlier = session.scalar(select(Feed.currency).filter_by(name=feed))
        currencies = {code.upper() for code in (*given, earlier) if code}
        if len(currencies) > 1:
            raise InputError(
                f"The {feed} would be in {' and '.join(sorted(currencies))}, which can't be added "
                "up. Give their values in one currency."
            )
        session.execute(update(Feed).filter_by(name=feed).values(currency=next(iter(currencies), None)))
