"""Where a send stands."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.sending.channels import link_warnings, set_up_warnings
from digestlab.sending.summary import ArmSummary, Summary
from digestlab.sending.tables import Channel, Delivery, DeliveryState, Send, SendState


class DeliveryCounts(BaseModel):
    """Deliveries by state."""

    pending: int = 0
    sending: int = 0
    sent: int = 0
    failed: int = 0
    unknown: int = Field(0, description="Handed over with no reply. These are never sent again unasked.")
    skipped: int = 0

    @property
    def total(self) -> int:
        return sum(self.model_dump().values())

    @property
    def done(self) -> int:
        return self.total - self.pending - self.sending


class SendOutline(BaseModel):
    """One mailing to the audience."""

    key: str
    state: SendState
    reason: str | None = Field(description="Why it is held, has failed, or is blocked for now.")
    channel: Channel | None
    as_of: datetime
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    candidates: int
    recipients: int
    arms: list[ArmSummary] = Field(description="As the lists were made.")
    warnings: list[str]


class SendReport(SendOutline):
    """A send, and what has become of its deliveries."""

    deliveries: DeliveryCounts


def outline(send: Send) -> SendOutline:
    summary = Summary.model_validate(send.summary)
    stored = ("key", "state", "reason", "channel", "as_of", "created_at", "started_at", "finished_at")
    return SendOutline(
        **{name: getattr(send, name) for name in stored},
        candidates=summary.candidates,
        recipients=summary.recipients,
        arms=summary.arms,
        warnings=summary.warnings + link_warnings(),
    )


def report(session: Session, send: Send) -> SendReport:
    whole = SendReport(**dict(outline(send)), deliveries=count_deliveries(session, send.id))
    whole.warnings += set_up_warnings(session)
    return whole


def count_deliveries(session: Session, send_id: int) -> DeliveryCounts:
    query = select(Delivery.state, func.count()).filter_by(send_id=send_id).group_by(Delivery.state)
    counts: dict[DeliveryState, int] = dict(session.execute(query).all())
    return DeliveryCounts.model_validate(counts)


def common_errors(session: Session, send: Send) -> Sequence[tuple[DeliveryState, str | None, int]]:
    """The most frequent causes among the failed and unknown deliveries, with their counts."""
    troubled = Delivery.state.in_([DeliveryState.FAILED, DeliveryState.UNKNOWN])
    query = (
        select(Delivery.state, Delivery.error, func.count())
        .where(Delivery.send_id == send.id, troubled, Delivery.error.is_not(None))
        .group_by(Delivery.state, Delivery.error)
    )
    return session.execute(query.order_by(func.count().desc(), Delivery.error).limit(5)).all()
