"""What each user is to be sent: their arm in a running experiment, or else the default."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from digestlab.experiments.tables import Arm, Assignment, Experiment, ExperimentState, Rollout
from digestlab.recommending.recipes import Recipe, make_recipe
from digestlab.settings import current_settings


@dataclass(frozen=True)
class Treatment:
    recipe: Recipe
    quotation_model: str | None = None


def running_experiments(session: Session) -> Sequence[Experiment]:
    """Oldest first, which is the order in which they take late joiners."""
    running = select(Experiment).filter_by(state=ExperimentState.RUNNING)
    return session.scalars(running.order_by(Experiment.started_at, Experiment.id)).all()


def running_assignments() -> Select[int, int]:
    """The `user_id` and `arm_id` of everyone in a running experiment. Nobody is in two."""
    running = select(Experiment.id).filter_by(state=ExperimentState.RUNNING)
    return select(Assignment.user_id, Assignment.arm_id).where(Assignment.experiment_id.in_(running))


def current_arm(session: Session, user_id: int) -> Arm | None:
    assignment = session.execute(running_assignments().where(Assignment.user_id == user_id)).first()
    return session.get(Arm, assignment.arm_id) if assignment else None


def treatment_of(arm: Arm) -> Treatment:
    return Treatment(Recipe.model_validate(arm.recipe), arm.quotation_model)


def rollout_in_force(session: Session) -> Rollout | None:
    return session.scalar(select(Rollout).filter_by(undone_at=None).order_by(Rollout.id.desc()).limit(1))


def rolled_out_arm(session: Session, experiment: Experiment) -> str | None:
    """The name of the experiment's arm that is the default, if one is."""
    rollout = rollout_in_force(session)
    return rollout.arm.name if rollout and rollout.arm.experiment_id == experiment.id else None


def default_treatment(session: Session) -> Treatment:
    """What users in no experiment get: the arm that was rolled out, or else the configured recommender."""
    if rollout := rollout_in_force(session):
        return treatment_of(rollout.arm)
    return Treatment(make_recipe(session, current_settings().digest.recommender))
