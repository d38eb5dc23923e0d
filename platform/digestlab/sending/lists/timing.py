"""When each email of a send falls due."""

from datetime import datetime

from sqlalchemy import ColumnElement, case, func, literal, select, update
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.attributes import attribute
from digestlab.audience.tables import User
from digestlab.audience.time_zones import TIME_ZONE, moments_by_zone
from digestlab.record.tables import Delivery, DeliveryState, Send


def set_due_times(session: Session, send: Send, *only: ColumnElement[bool]) -> None:
    """For a send at each user's own hour. Those with no zone of their own get the schedule's."""
    if send.local_time is None:
        return
    usual = datetime.fromisoformat(send.local_time)
    moments = {
        cell: literal(moment, Delivery.due_at.type)
        for cell, moment in moments_by_zone(session, usual).items()
    }
    due = (
        case(moments, value=attribute(TIME_ZONE), else_=literal(usual, Delivery.due_at.type))
        if moments
        else usual
    )
    waiting = update(Delivery).filter_by(send_id=send.id, state=DeliveryState.PENDING)
    session.connection().execute(waiting.where(User.id == Delivery.user_id, *only).values(due_at=due))


def next_due(session: Session, send: Send) -> datetime | None:
    """When a send that has nothing to do now will have again."""
    unfinished = Delivery.state.in_([DeliveryState.PENDING, DeliveryState.SENDING])
    due = func.min(func.coalesce(Delivery.due_at, Send.started_at))
    earliest = session.scalar(select(due).join_from(Delivery, Send).where(Send.id == send.id, unfinished))
    return earliest if earliest and earliest > clock.now() else None
