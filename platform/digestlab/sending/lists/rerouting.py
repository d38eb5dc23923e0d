"""When an experiment stops in mid-send, its users who are still waiting get the default instead."""

from sqlalchemy import ColumnElement, Select, delete, select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.database.blocks import among
from digestlab.database.bulk import copy_in
from digestlab.database.dialects import lock
from digestlab.database.transactions import checkpoint
from digestlab.experiments.tables import Arm, Experiment, ExperimentState
from digestlab.progress import Progress
from digestlab.recommending.histories import USERS_PER_BLOCK
from digestlab.record.sends import SENDS_LOCK
from digestlab.record.tables import Delivery, DeliveryState, ExperimentSend, Send, SendState
from digestlab.sending.lists.blocks import BlockMaker, block_users
from digestlab.sending.lists.summary import Summary
from digestlab.sending.lists.timing import set_due_times


def stopped_arms(send: Send) -> Select[int]:
    counted = select(ExperimentSend.experiment_id).filter_by(send_id=send.id)
    stopped = select(Arm.id).join(Experiment, Experiment.id == Arm.experiment_id)
    return stopped.where(Experiment.id.in_(counted), Experiment.state == ExperimentState.STOPPED)


def reroute(session: Session, send: Send, arm_ids: list[int], progress: Progress) -> None:
    """Replace the pending deliveries of these arms. Any number of processes may do so at once."""
    maker, last, done = None, 0, 0
    while arm_ids and (block := _waiting(session, send, arm_ids, last)):
        progress("Making default lists for a stopped experiment's users", done)
        maker = maker or BlockMaker(session, send.as_of, progress, send.id)
        users = session.execute(block_users().where(User.id.in_(block.values()))).all()
        deliveries = maker.make(users, {}, Summary())
        lock(session, SENDS_LOCK)
        if session.scalar(select(Send.state).filter_by(id=send.id)) is not SendState.SENDING:
            break
        unclaimed = delete(Delivery).where(Delivery.id.in_(block), _is_waiting(arm_ids))
        replaced = session.connection().execute(unclaimed.returning(Delivery.user_id)).scalars().all()
        copy_in(session, Delivery, deliveries[deliveries["user_id"].isin(replaced)].assign(send_id=send.id))
        set_due_times(session, send, among(session, Delivery.user_id, replaced))
        checkpoint(session)
        last, done = max(block), done + len(block)
    checkpoint(session)


def _waiting(session: Session, send: Send, arm_ids: list[int], after: int) -> dict[int, int]:
    """Users' ids by their deliveries'."""
    query = select(Delivery.id, Delivery.user_id).where(
        Delivery.send_id == send.id, Delivery.id > after, _is_waiting(arm_ids)
    )
    return dict(session.execute(query.order_by(Delivery.id).limit(USERS_PER_BLOCK)).all())


def _is_waiting(arm_ids: list[int]) -> ColumnElement[bool]:
    return (Delivery.state == DeliveryState.PENDING) & Delivery.arm_id.in_(arm_ids)
