from apiflask import APIBlueprint
from pydantic import BaseModel, RootModel

from digestlab.database import current_session
from digestlab.experiments.lookup import get_experiment
from digestlab.results.figures import Events, Results
from digestlab.results.snapshots import recent_results

api = APIBlueprint("results_api", __name__, tag="Experiments")


class ResultsQuery(BaseModel):
    events: Events = Events.HUMAN


class ResultsOut(RootModel[Results]):
    """An experiment's figures, checks and verdict."""


@api.get("/experiments/<key>/results")
@api.input(ResultsQuery, location="query")
@api.output(ResultsOut)
def show(key: str, query_data: ResultsQuery) -> ResultsOut:
    """Read an experiment's results.

    Those of a large experiment may be up to 15 minutes old; `counted_at` says.
    """
    session = current_session()
    return ResultsOut(recent_results(session, get_experiment(session, key), query_data.events))
