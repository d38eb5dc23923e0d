"""Looks are stored when their window closes, and stand. Later changes to the data show beside them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.database.dialects import upsert
from digestlab.database.transactions import checkpoint
from digestlab.experiments.tables import Experiment, StoredLook
from digestlab.results.figures import LookFigures, TakenLook

_FIGURES = TypeAdapter(LookFigures)


def stored_looks(session: Session, experiment: Experiment) -> list[TakenLook]:
    rows = session.scalars(
        select(StoredLook).filter_by(experiment_id=experiment.id).order_by(StoredLook.number)
    )
    return [TakenLook(row.number, row.taken_at, _FIGURES.validate_python(row.figures)) for row in rows]


def store_looks(session: Session, experiment: Experiment, figures: Sequence[LookFigures], after: int) -> None:
    """Store those past the first `after`, and commit. Of two processes that take a look at once, one wins."""
    rows = [
        {
            "experiment_id": experiment.id,
            "number": number,
            "taken_at": clock.now(),
            "figures": _FIGURES.dump_python(look, mode="json"),
        }
        for number, look in enumerate(figures[after:], after + 1)
    ]
    session.execute(upsert(session, StoredLook).values(rows).on_conflict_do_nothing())
    checkpoint(session)


def restate(looks: Sequence[TakenLook], today: Sequence[LookFigures]) -> list[TakenLook]:
    return [
        look if _agree(look.figures, figures) else replace(look, restated=figures)
        for look, figures in zip(looks, today, strict=False)
    ]


def _agree(first: LookFigures, second: LookFigures) -> bool:
    pairs = zip(_estimates(first), _estimates(second), strict=True)
    return all(math.isclose(one or 0, other or 0, abs_tol=1e-10) for one, other in pairs)


def _estimates(figures: LookFigures) -> list[float | None]:
    if preference := figures.preference:
        return [preference.control_clicks, preference.arm_clicks]
    effects = [effect.difference for _, look in sorted(figures.rates.items()) for effect in look.effects]
    # PostgreSQL gives a plan's guardrails back in an order of its own.
    rails = sorted(figures.guardrails, key=lambda rail: rail.name)
    return effects + [rate for rail in rails for rate in (rail.value, rail.control_value)]
