from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.suppressions import suppress
from digestlab.audience.tables import User
from digestlab.audit.log import record
from digestlab.errors import ConflictError
from digestlab.record.tables import Delivery


def recipient_of(session: Session, public_id: UUID) -> User | None:
    query = select(User).join(Delivery).where(Delivery.public_id == public_id)
    return session.scalar(query.execution_options(populate_existing=True))


def stop_mailing(session: Session, user: User, reason: str) -> None:
    """At the user's own request. The address is suppressed too, so it can't return under another id."""
    if user.email:
        suppress(session, [user.email], reason)
        user.unsubscribed_at = user.unsubscribed_at or clock.now()
        session.flush()


def record_refusal(session: Session, user: User) -> None:
    """For a no that reached an operator some other way, such as a reply or a call."""
    if user.email is None:
        raise ConflictError(
            "This user is erased, so their address is not known. Suppress the address itself."
        )
    stop_mailing(session, user, "unsubscribe, recorded by an operator")
    record(session, "unsubscribed", f"user number {user.id}")
