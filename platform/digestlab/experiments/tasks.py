"""The work that needs later features' data: past emails, the count of sends, the verdict.

Pages and the API run these as jobs, and commands call them directly.
"""

from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.experiments import enrolment, lifecycle, rollouts
from digestlab.experiments.check import Check, check_groups
from digestlab.experiments.enrolment import Enrolment
from digestlab.experiments.history import PastDeliveries
from digestlab.experiments.lookup import get_arm, get_experiment
from digestlab.experiments.replay import replay as replay_history
from digestlab.experiments.routing import running_experiments
from digestlab.experiments.tables import Experiment
from digestlab.jobs.registry import task
from digestlab.progress import Progress, silent
from digestlab.results.discounting import discount_cancelled_sends
from digestlab.results.verdicts import current_verdict
from digestlab.sending.tables import ExperimentSend
from digestlab.tracking.history import past_deliveries
from digestlab.tracking.outcomes import settle
from digestlab_analysis import Replay


def settled_history(session: Session, progress: Progress = silent) -> PastDeliveries:
    settle(session, progress)
    return past_deliveries


def sends_made(session: Session, experiment: Experiment) -> int:
    return session.scalars(select(func.count()).where(ExperimentSend.experiment_id == experiment.id)).one()


def enrol_late_joiners(session: Session, progress: Progress = silent) -> None:
    """Ready every running experiment for a real send."""
    past = settled_history(session, progress)
    for experiment in running_experiments(session):
        discount_cancelled_sends(session, experiment)
        enrolment.enrol_for_send(session, experiment, sends_made(session, experiment) + 1, past, progress)


@task("experiments.allocate")
def allocate(session: Session, progress: Progress, key: str, replacing: int | None = None) -> Enrolment:
    """Allocate, then check. `replacing` is the draw to discard, so that a job run twice redraws once."""
    experiment, past = get_experiment(session, key), settled_history(session, progress)
    if replacing == experiment.redraws:
        outcome = enrolment.redraw(session, experiment, past, progress)
    else:
        outcome = enrolment.allocate(session, experiment, sends_made(session, experiment) + 1, past, progress)
    if not experiment.has_started:
        check(session, progress, key)
    return outcome


@task("experiments.check")
def check(session: Session, progress: Progress, key: str) -> Check:
    experiment, past = get_experiment(session, key), settled_history(session, progress)
    progress("Checking the groups")
    return check_groups(session, experiment, past)


@task("experiments.start")
def start(
    session: Session, progress: Progress, key: str, override: str | None = None, as_of: datetime | None = None
) -> Check:
    experiment, past = get_experiment(session, key), settled_history(session, progress)
    return lifecycle.start(session, experiment, past, override, as_of, progress)


@task("experiments.replay")
def replay(session: Session, progress: Progress, key: str, runs: int = 500) -> Replay:
    experiment, past = get_experiment(session, key), settled_history(session, progress)
    return replay_history(session, experiment, past, runs, progress)


def roll_out(session: Session, progress: Progress, key: str, arm: str, reason: str | None = None) -> None:
    experiment = get_experiment(session, key)
    chosen = get_arm(experiment, arm)
    rollouts.require_started(experiment)
    progress("Reading the verdict")
    rollouts.roll_out(session, chosen, current_verdict(session, experiment), reason)
