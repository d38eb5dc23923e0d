"""When each email of a send falls due."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, case, func, literal, select, update
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.attributes import attribute
from digestlab.audience.tables import User
from digestlab.audience.time_zones import TIME_ZONE, moments_by_zone
from digestlab.experiments.tables import StoredRoute
from digestlab.record.tables import Delivery, DeliveryState, Send


def set_due_times(
    session: Session, send: Send, route_ids: Collection[int], *only: ColumnElement[bool]
) -> None:
    """The send's start, or each user's own hour, plus their treatment's delay."""
    assert send.started_at
    usual = datetime.fromisoformat(send.local_time) if send.local_time else send.started_at
    by_zone = moments_by_zone(session, usual) if send.local_time else {}
    waiting = update(Delivery).filter_by(send_id=send.id, state=DeliveryState.PENDING)
    for route in session.scalars(select(StoredRoute).where(StoredRoute.id.in_(route_ids))).all():
        delay = timedelta(hours=route.treatment.email.delay_hours or 0)
        if delay or send.local_time:
            moments = {
                cell: literal(moment + delay, Delivery.due_at.type) for cell, moment in by_zone.items()
            }
            due = literal(usual.astimezone(UTC) + delay, Delivery.due_at.type)
            theirs = waiting.where(User.id == Delivery.user_id, Delivery.route_id == route.id, *only)
            own = case(moments, value=attribute(TIME_ZONE), else_=due) if moments else due
            session.connection().execute(theirs.values(due_at=own))


def next_due(session: Session, send: Send) -> datetime | None:
    """When a send that has nothing to do now will have again."""
    unfinished = Delivery.state.in_([DeliveryState.PENDING, DeliveryState.SENDING])
    due = func.min(func.coalesce(Delivery.due_at, Send.started_at))
    earliest = session.scalar(select(due).join_from(Delivery, Send).where(Send.id == send.id, unfinished))
    return earliest if earliest and earliest > clock.now() else None
