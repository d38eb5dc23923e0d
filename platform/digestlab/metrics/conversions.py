"""Storing conversions so that none counts twice, however often and by whichever way it comes."""

import unicodedata

import pandas as pd
from sqlalchemy import ColumnElement, FromClause, delete, exists, func, select, tuple_, union_all, update
from sqlalchemy.orm import Session

from digestlab import clock, formats
from digestlab.errors import InputError
from digestlab.files.currencies import distinct_currencies
from digestlab.files.options import UnsettledError
from digestlab.importing.merge import add_missing, merge
from digestlab.importing.report import EXAMPLES, Changes
from digestlab.importing.terms import terms_of
from digestlab.metrics.feeds import NEVER, advance
from digestlab.metrics.packs import pack, unpack
from digestlab.metrics.payments import Status, settled
from digestlab.metrics.sources import Conversions
from digestlab.metrics.tables import Conversion, Feed

_ALIKE = ("user_id", "name", "converted_at", "value")
_SAME_ID = ("conversion_id", "name", "refund")
_UNPAID = (Status.PENDING, Status.FAILED)


def as_name(text: str) -> str:
    """A name as a file's is read."""
    return unicodedata.normalize("NFKC", text).strip().lower().rstrip(". ")


def with_identity(frame: pd.DataFrame) -> pd.DataFrame:
    """A conversion is known by its id or, with none, by everything else about it."""
    kinds = {
        "conversion_id": "str",
        "currency": "str",
        "status": "str",
        "value": "float64",
        "refunded": "float64",
    }
    frame = settled(frame.assign(**{name: None for name in kinds if name not in frame}).astype(kinds))
    # pandas writes the id 1 as 1.0 once its column has a gap.
    ids = frame["conversion_id"].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    value, refund = frame["value"].mask(ids.isna(), frame["value"].fillna(0.0)), frame["value"] < 0
    user, name, time = (frame[column].astype("str") for column in _ALIKE[:3])
    identity = ids + refund.map({True: " (refund)", False: ""}).astype("str") + ", " + name
    identity = identity.fillna(user + ", " + name + ", " + time + ", " + value.astype("str"))
    # An attempt that failed doesn't contradict the one that went through.
    identity = identity.mask(frame["status"].isin(_UNPAID), identity + ", " + time + ", " + frame["status"])
    return frame.assign(conversion_id=ids, value=value, refund=refund, conversion=identity)


def store_conversions(session: Session, given: FromClause) -> Changes:
    if session.scalar(select(exists().where(given.c.netted) & exists().where(given.c.refund))):
        raise UnsettledError(
            "Refunds are given both in a column and as negative rows, so they could come off twice.",
            "Remove those rows, or add --column refunded=",
            "Remove those rows, or choose “Don't read it” for refunded under Columns.",
        )
    _follow_feeds(session, given)
    undone = _remove_undone(session, given)
    rows = select(given).where(_counts(given)).subquery()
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
        for name in session.scalars(select(given.c.name).distinct()).all():
            pack(session, name)
    return Changes(
        merged.created - renamed + added.created, merged.updated + renamed + undone, merged.empty_cells
    )


def _counts(rows: FromClause) -> ColumnElement[bool]:
    """A refunded payment stays only if its refund is a row too, which would otherwise take it off twice."""
    own = rows.alias()
    refunds = union_all(
        select(own.c.user_id, own.c.name, own.c.value, own.c.conversion_id).where(
            own.c.refund, own.c.status.not_in(_UNPAID)
        ),
        select(Conversion.user_id, Conversion.name, Conversion.value, Conversion.conversion_id)
        .where(Conversion.refund)
        .correlate(None),
    ).subquery()
    by_value = tuple_(rows.c.user_id, rows.c.name, func.coalesce(rows.c.value, 0)).in_(
        select(refunds.c.user_id, refunds.c.name, -refunds.c.value)
    )
    by_id = tuple_(rows.c.name, func.coalesce(rows.c.conversion_id, "")).in_(
        select(refunds.c.name, refunds.c.conversion_id).where(refunds.c.conversion_id.is_not(None))
    )
    return rows.c.status.not_in(_UNPAID) & (
        (rows.c.status != Status.REFUNDED) | rows.c.refund | by_value | by_id
    )


def _remove_undone(session: Session, rows: FromClause) -> int:
    """Stored conversions that have since been refunded or cancelled. A pending row may just be older."""
    undone = select(rows).where(~_counts(rows), rows.c.status != Status.PENDING).subquery()
    same_id = select(Conversion.id).where(
        *(getattr(Conversion, name) == undone.c[name] for name in _SAME_ID),
        (undone.c.status == Status.REFUNDED) | (Conversion.converted_at == undone.c.converted_at),
    )
    alike = select(Conversion.id).where(
        Conversion.conversion_id.is_(None), *(getattr(Conversion, name) == undone.c[name] for name in _ALIKE)
    )
    gone = Conversion.id.in_(union_all(same_id.correlate(None), alike.correlate(None)))
    unpack(session, select(Conversion.name, Conversion.converted_at).where(gone))
    return session.connection().execute(delete(Conversion).where(gone)).rowcount


def notes_on_conversions(session: Session, given: FromClause) -> list[str]:
    rows = select(given).where(_counts(given)).subquery()
    left_out = select(given.c.status, func.count()).where(~_counts(given)).group_by(given.c.status)
    notes = [
        f"Not counted, being {status}: {count:,}." for status, count in sorted(session.execute(left_out))
    ]
    if partly := session.scalar(select(func.count()).where(rows.c.status == Status.PARTLY_REFUNDED)):
        notes.append(
            f"Partly refunded, with no amount, so counted in full: {partly:,}. Give each refund a row."
        )
    value = func.coalesce(rows.c.value, 0)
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
    units = session.execute(
        select(rows.c.name, rows.c.currency, rows.c.marks).where(_counts(rows)).distinct()
    ).all()
    for name, until in session.execute(select(rows.c.name, latest).group_by(rows.c.name)).all():
        given = [
            mark for row in units if row.name == name for mark in (row.currency, *(row.marks or "").split())
        ]
        feed = Conversions(name).feed
        advance(session, feed, until or NEVER)
        earlier = session.scalar(select(Feed.currency).filter_by(name=feed))
        currencies = distinct_currencies([*given, earlier])
        if len(currencies) > 1:
            raise InputError(
                f"The {feed} would be in {' and '.join(currencies)}, which can't be added "
                "up. Give their values in one currency."
            )
        session.execute(update(Feed).filter_by(name=feed).values(currency=next(iter(currencies), None)))
