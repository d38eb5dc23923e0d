"""The addresses that get no more mail. Nothing that is imported takes one off."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import false, or_, select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.tables import Suppression
from digestlab.audit.log import record
from digestlab.database.dialects import upsert
from digestlab.errors import ConflictError, InputError, NotFoundError
from digestlab.files.columns import fold, shorten
from digestlab.files.values import parse_address

EXPORT_COLUMNS = {"email": str, "reason": str, "created_at": datetime}
# The reasons that no person gave.
BOUNCE, RESTED = "bounce", "rested"
# How other tools and people say that the owner refused, without case, accents or spaces.
_REFUSAL = re.compile(
    r"unsub|complain|spam|abuse|junk|feedbackloop|^fbl|opt(ed|ing)?out|consent|withdr[ae]w|objected|objection"
    r"|donot(contact|e?mail|send)|^dnc$|request|asked|saidno|refus|declined|^stop|gdpr|erase|erasure|forgotten"
    r"|plaint|desabonn|desinscri|indesirable|pourriel|signale|^abus|oppos|demande|rgpd|effac"
    r"|nepas(re)?contacter|neplus|ne(veut|souhaite)|retrait|abmeld|abgemeldet|beschwerde|widerspruch"
    r"|queja|baja|disiscri|reclam|afgemeld|klacht"
)


def suppress(session: Session, emails: Iterable[str], reason: str) -> None:
    """An address that is already on the list keeps its first reason, unless the new one binds more."""
    addresses = sorted({parse_address(email) or email.lower() for email in emails})
    if not addresses:
        return
    adding = upsert(session, Suppression.__table__)
    if not can_lift_reason(reason):
        adding = adding.on_conflict_do_update(index_elements=["email"], set_={"reason": reason})
    else:
        weaker = {RESTED: [], BOUNCE: [RESTED]}.get(reason, [RESTED, BOUNCE])
        adding = adding.on_conflict_do_update(
            index_elements=["email"],
            set_={"reason": reason},
            where=or_(false(), *(Suppression.reason == each for each in weaker)),
        )
    session.execute(
        adding, [{"email": email, "reason": reason, "created_at": clock.now()} for email in addresses]
    )


def add(session: Session, typed: str) -> None:
    """Suppress an address at an operator's word."""
    address = parse_address(typed)
    if address is None:
        raise InputError(f"“{shorten(typed)}” is not an email address.")
    suppress(session, [address], "added by an operator")
    record(session, "added an address", "suppressions")


def can_lift(entry: Suppression) -> bool:
    """A mailbox that bounced can be mended. Its owner's refusal is not an operator's to undo."""
    return can_lift_reason(entry.reason)


def can_lift_reason(reason: str) -> bool:
    # `fold` reads only the start of a text, and a reason may be long.
    return not _REFUSAL.search("".join(map(fold, reason.split())))


def lift(session: Session, typed: str) -> None:
    entry = session.scalar(select(Suppression).filter_by(email=typed.strip().lower()))
    if entry is None:
        raise NotFoundError("That address is not on the suppression list.")
    if not can_lift(entry):
        raise ConflictError(f"The owner of that address refused the mail ({entry.reason}), so it stays.")
    session.delete(entry)
    record(session, "lifted an address", "suppressions", reason=entry.reason)


def export_rows(session: Session) -> Iterator[Sequence[Any]]:
    query = select(Suppression.email, Suppression.reason, Suppression.created_at).order_by(Suppression.email)
    yield from session.execute(query.execution_options(yield_per=10_000))
