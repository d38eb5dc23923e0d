"""What each user is to be sent: their arm in a running experiment, or else the default.

Where no newsletter is given, it is the one being worked on.
"""

from collections.abc import Sequence

from sqlalchemy import Select, exists, select, true
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.experiments.tables import Arm, Assignment, Experiment, ExperimentKind, ExperimentState, Rollout
from digestlab.experiments.treatments import Treatment
from digestlab.newsletters.settings import current_newsletter, settings_of
from digestlab.newsletters.tables import DEFAULT_ID, Newsletter
from digestlab.recommending.recipes import make_recipe
from digestlab.recommending.survey import Demand


def running_experiments(session: Session, newsletter: Newsletter | None = None) -> Sequence[Experiment]:
    """Oldest first, which is the order in which they take late joiners."""
    running = select(Experiment).filter_by(
        state=ExperimentState.RUNNING, newsletter_id=_id(session, newsletter)
    )
    return session.scalars(running.order_by(Experiment.started_at, Experiment.id)).all()


def running_assignments(newsletter_id: int = DEFAULT_ID) -> Select[int, int]:
    """The `user_id` and `arm_id` of everyone in a running experiment. Nobody is in two."""
    running = select(Experiment.id).filter_by(state=ExperimentState.RUNNING, newsletter_id=newsletter_id)
    return select(Assignment.user_id, Assignment.arm_id).where(Assignment.experiment_id.in_(running))


def current_arm(session: Session, user_id: int, newsletter: Newsletter | None = None) -> Arm | None:
    own = running_assignments(_id(session, newsletter)).where(Assignment.user_id == user_id)
    assignment = session.execute(own).first()
    return session.get(Arm, assignment.arm_id) if assignment else None


def rollouts_in_force(session: Session, newsletter: Newsletter | None = None) -> Sequence[Rollout]:
    """Oldest first."""
    own = select(Rollout).filter_by(undone_at=None).join(Arm).join(Experiment)
    return session.scalars(
        own.where(Experiment.newsletter_id == _id(session, newsletter)).order_by(Rollout.id)
    ).all()


def rollout_in_force(session: Session, newsletter: Newsletter | None = None) -> Rollout | None:
    return next(reversed(rollouts_in_force(session, newsletter)), None)


def rolled_out_arm(session: Session, experiment: Experiment) -> str | None:
    """The name of the experiment's arm that is the default, if one is."""
    rollout = rollout_in_force(session, experiment.newsletter)
    return rollout.arm.name if rollout and rollout.arm.experiment_id == experiment.id else None


def default_treatment(session: Session, newsletter: Newsletter | None = None) -> Treatment:
    """What users in no experiment get: the arm that was rolled out, or else the configured recommender."""
    if rollout := rollout_in_force(session, newsletter):
        return rollout.treatment
    with settings_of(newsletter or current_newsletter(session)) as settings:
        return Treatment(recipe=make_recipe(session, settings.digest.recommender))


def demands(session: Session, names: Sequence[str]) -> list[Demand]:
    """The named recommenders for everyone or, with no names, the default and each arm for its own users."""
    if names:
        return [Demand(make_recipe(session, name), true()) for name in names]
    in_experiments = running_assignments().with_only_columns(Assignment.user_id)
    outside = ~in_experiments.where(Assignment.user_id == User.id).exists()
    found = [Demand(default_treatment(session).recipe, outside)]
    coming = Experiment.state.in_([ExperimentState.ALLOCATED, ExperimentState.RUNNING])
    for arm in session.scalars(select(Arm).join(Experiment).where(coming).order_by(Arm.id)):
        users = exists().where(Assignment.user_id == User.id, Assignment.experiment_id == arm.experiment_id)
        if arm.experiment.kind is ExperimentKind.AB:
            users = users.where(Assignment.arm_id == arm.id)
        found.append(Demand(arm.treatment.recipe, users))
    return found


def treatment_for(session: Session, arm: Arm | None) -> Treatment:
    return arm.treatment if arm else default_treatment(session)


def _id(session: Session, newsletter: Newsletter | None) -> int:
    return (newsletter or current_newsletter(session)).id
