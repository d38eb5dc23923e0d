"""Results as last counted. A small experiment is counted for every request; a large one in the background."""

from datetime import timedelta
from importlib.metadata import version

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.database.dialects import upsert
from digestlab.database.transactions import checkpoint
from digestlab.experiments.routing import rolled_out_arm
from digestlab.experiments.tables import Experiment
from digestlab.results.computing import compute_results
from digestlab.results.figures import Events, Results
from digestlab.results.tables import Snapshot
from digestlab.results.windows import windows_of

EMAILS_COUNTED_AT_ONCE = 200_000
FRESH_FOR = timedelta(minutes=15)

_RESULTS = TypeAdapter(Results)


def is_large(session: Session, experiment: Experiment) -> bool:
    """Whether counting it would keep a page waiting."""
    return experiment.users * max(len(windows_of(session, experiment)), 1) > EMAILS_COUNTED_AT_ONCE


def take_snapshot(session: Session, experiment: Experiment, events: Events = Events.HUMAN) -> Results:
    results = compute_results(session, experiment, events)
    values = {"release": version("digestlab"), "results": _RESULTS.dump_python(results, mode="json")}
    row = upsert(session, Snapshot).values(experiment_id=experiment.id, events=events.value, **values)
    session.execute(row.on_conflict_do_update(index_elements=["experiment_id", "events"], set_=values))
    checkpoint(session)
    return results


def last_snapshot(session: Session, experiment: Experiment, events: Events = Events.HUMAN) -> Results | None:
    """None if there is none, or if a send, a look, the start, the stop or a rollout has come since."""
    stored = session.scalar(
        select(Snapshot.results).filter_by(
            experiment_id=experiment.id, events=events.value, release=version("digestlab")
        )
    )
    if stored is None:
        return None
    results = _RESULTS.validate_python(stored)
    same_sends = [send.window for send in results.sends] == list(windows_of(session, experiment).values())
    same_state = (results.state, results.rolled_out) == (
        experiment.state,
        rolled_out_arm(session, experiment),
    )
    return results if same_sends and same_state else None


def is_fresh(results: Results) -> bool:
    return clock.now() - results.counted_at < FRESH_FOR


def recent_results(session: Session, experiment: Experiment, events: Events = Events.HUMAN) -> Results:
    """Results counted now or, of a large experiment, within `FRESH_FOR`."""
    if not is_large(session, experiment):
        return compute_results(session, experiment, events)
    results = last_snapshot(session, experiment, events)
    return results if results and is_fresh(results) else take_snapshot(session, experiment, events)
