"""The verdict alone, for those who act on it."""

from sqlalchemy.orm import Session

from digestlab.experiments import rollouts
from digestlab.experiments.lookup import get_arm, get_experiment
from digestlab.experiments.tables import Experiment
from digestlab.results.computing import compute_results
from digestlab.results.snapshots import is_large, last_snapshot, take_snapshot
from digestlab_analysis import Verdict


def current_verdict(session: Session, experiment: Experiment) -> Verdict:
    """Counted afresh, since a guardrail can be breached at any moment."""
    return take_snapshot(session, experiment).verdict


def known_verdict(session: Session, experiment: Experiment) -> Verdict | None:
    """The current verdict if a worker has counted it already. It costs a page no counting."""
    results = last_snapshot(session, experiment) if experiment.has_started else None
    return results.verdict if results else None


def quick_verdict(session: Session, experiment: Experiment) -> Verdict | None:
    """The current verdict, unless counting it would keep a page waiting: then the known one."""
    if experiment.has_started and not is_large(session, experiment):
        return compute_results(session, experiment).verdict
    return known_verdict(session, experiment)


def roll_out_arm(session: Session, key: str, arm: str, reason: str | None = None) -> None:
    experiment = get_experiment(session, key)
    chosen = get_arm(experiment, arm)
    rollouts.require_started(experiment)
    rollouts.roll_out(session, chosen, current_verdict(session, experiment), reason)
