"""An experiment as commands and the API report it."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy.orm import Session

from digestlab.experiments.advice import plan_warnings
from digestlab.experiments.plan import Plan, plan_of
from digestlab.experiments.reach import default_reach
from digestlab.experiments.routing import rolled_out_arm, treatment_of
from digestlab.experiments.tables import Arm, Experiment, ExperimentKind, ExperimentState


class ArmDescription(BaseModel):
    name: str
    recommender: str
    settings: dict[str, Any]
    quotation_model: str | None
    weight: float
    users: int


class ExperimentDescription(BaseModel):
    """`rolled_out` names the arm that is now the default, if one of these is."""

    key: str
    kind: ExperimentKind
    state: ExperimentState
    arms: list[ArmDescription]
    plan: Plan
    groups_from: str | None
    seed: int
    redraws: int
    override: str | None
    rolled_out: str | None
    created_at: datetime
    started_at: datetime | None
    stopped_at: datetime | None
    warnings: list[str]


def describe(session: Session, experiment: Experiment) -> ExperimentDescription:
    rolled_out, warnings = rolled_out_arm(session, experiment), plan_warnings(experiment)
    if rolled_out and not (reach := default_reach(session, experiment)).users:
        warnings.append(f"“{rolled_out}” is the default. {reach}")
    return ExperimentDescription(
        key=experiment.key,
        kind=experiment.kind,
        state=experiment.state,
        arms=[_describe_arm(arm) for arm in experiment.arms],
        plan=plan_of(experiment),
        groups_from=experiment.groups_from.key if experiment.groups_from else None,
        seed=experiment.seed,
        redraws=experiment.redraws,
        override=experiment.override,
        rolled_out=rolled_out,
        created_at=experiment.created_at,
        started_at=experiment.started_at,
        stopped_at=experiment.stopped_at,
        warnings=warnings,
    )


def _describe_arm(arm: Arm) -> ArmDescription:
    recipe = treatment_of(arm).recipe
    return ArmDescription(
        name=arm.name,
        recommender=recipe.name,
        settings=recipe.settings,
        quotation_model=arm.quotation_model,
        weight=arm.weight,
        users=arm.users,
    )
