"""A no that outlives its user. It is kept as a keyed hash of the address, until the address comes back."""

import hmac
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from digestlab.audience.suppressions import can_lift, suppress
from digestlab.audience.tables import Refusal, RefusalKind, Suppression, User
from digestlab.database.dialects import upsert
from digestlab.errors import ConflictError
from digestlab.settings import current_settings
from digestlab.settings.keys import secret_keys

REASONS = {
    RefusalKind.OWN: "unsubscribed before an erasure",
    RefusalKind.SUPPRESSED: "suppressed before an erasure",
}


def keep_refusals(session: Session, addresses: Sequence[str], kind: RefusalKind) -> None:
    """Keep a no for addresses that are about to have no user to hold it."""
    key = secret_keys(current_settings())[0]
    for block in _blocks(addresses):
        rows = [{"address_hash": _hash(key, email), "kind": kind, "key_id": _key_id(key)} for email in block]
        session.execute(upsert(session, Refusal.__table__).on_conflict_do_nothing(), rows)
        if kind is RefusalKind.IMPORTED:
            session.connection().execute(update(User).where(User.email.in_(block)).values(subscribed=False))
        else:
            suppress(session, session.scalars(select(User.email).where(User.email.in_(block))), REASONS[kind])


def release_address(session: Session, user: User) -> None:
    """Take the address from a user who is being erased, and keep whatever forbade mail to it."""
    address, user.email = user.email, None
    if address is None:
        return
    session.flush()
    entry = session.scalar(select(Suppression).filter_by(email=address))
    if user.unsubscribed_at or (entry and not can_lift(entry)):
        keep_refusals(session, [address], RefusalKind.OWN)
    elif entry:
        keep_refusals(session, [address], RefusalKind.SUPPRESSED)
    if not user.subscribed:
        keep_refusals(session, [address], RefusalKind.IMPORTED)
    if entry and session.scalar(select(User.id).filter_by(email=address).limit(1)) is None:
        session.delete(entry)


def kept_refusals(session: Session, addresses: Iterable[str]) -> dict[RefusalKind, list[str]]:
    """Those of the addresses for which a no is kept, under the secret key or a retired one."""
    found: dict[RefusalKind, list[str]] = {kind: [] for kind in RefusalKind}
    in_use = set(session.scalars(select(Refusal.key_id).distinct()))
    if keys := [key for key in secret_keys(current_settings()) if _key_id(key) in in_use]:
        for block in _blocks(addresses):
            hashed = {_hash(key, email): email for email in block for key in keys}
            matches = select(Refusal.address_hash, Refusal.kind).where(Refusal.address_hash.in_(hashed))
            for address_hash, kind in session.execute(matches):
                found[kind].append(hashed[address_hash])
    return found


def forget_refusals(session: Session, addresses: Iterable[str]) -> None:
    """For addresses whose no a user or the suppression list holds again."""
    keys = secret_keys(current_settings())
    for block in _blocks(addresses):
        hashes = [_hash(key, email) for email in block for key in keys]
        session.connection().execute(delete(Refusal).where(Refusal.address_hash.in_(hashes)))


def require_readable(session: Session) -> None:
    """A hash whose key is gone matches nothing, and its owner would be mailed without a word."""
    settings = current_settings()
    known = [_key_id(key) for key in secret_keys(settings)]
    lost = session.scalar(select(func.count()).where(Refusal.key_id.not_in(known)))
    if lost and not settings.imports.accept_lost_refusals:
        raise ConflictError(
            f"No address can be added: the refusals of people who said no ({lost:,}) were kept under a "
            "secret key that is no longer set. Add that key to the setting previous_secret_keys. If it is "
            "lost for good, set imports.accept_lost_refusals, and they may be mailed again."
        )


def _hash(key: str, address: str) -> str:
    return hmac.new(key.encode(), f"refusal:{address}".encode(), "sha256").hexdigest()


def _key_id(key: str) -> str:
    return _hash(key, "")[:12]


def _blocks(addresses: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(addresses)
    while block := list(islice(remaining, 2_000)):
        yield block
