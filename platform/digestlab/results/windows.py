"""An experiment's sends, and which of their attribution windows have closed."""

from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.experiments.tables import Experiment
from digestlab.record.tables import ExperimentSend, Send
from digestlab.results.figures import Window

MOST_SENDS = 60
"""A user's record holds one bit for each send in a 64-bit integer. A plan has fewer sends than this."""


def windows_of(session: Session, experiment: Experiment) -> dict[int, Window]:
    """The windows in order, by their send's id. One counts as closed only when all before it are."""
    sends = session.execute(
        select(ExperimentSend.number, Send.id, Send.key, Send.finished_at, Send.attribution_days)
        .join(Send, Send.id == ExperimentSend.send_id)
        .where(ExperimentSend.experiment_id == experiment.id, ExperimentSend.number <= MOST_SENDS)
        .order_by(ExperimentSend.number)
    )
    windows, closed = {}, True
    for number, send_id, key, finished_at, days in sends:
        closes_at = finished_at + timedelta(days=days) if finished_at else None
        closed = closed and closes_at is not None and closes_at <= clock.now()
        windows[send_id] = Window(number, key, closes_at, closed)
    return windows
