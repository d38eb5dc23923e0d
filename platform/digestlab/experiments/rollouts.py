"""Make an arm what everyone gets, say whom that reaches, and take it back."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.tables import User
from digestlab.audit.log import record
from digestlab.errors import ConflictError
from digestlab.experiments.changes import ReasonNeededError, exclusive_change, stated_reason
from digestlab.experiments.eligibility import is_assigned_in
from digestlab.experiments.lifecycle import mark_stopped
from digestlab.experiments.lookup import audit_subject
from digestlab.experiments.routing import rollout_in_force, rollouts_in_force, running_experiments
from digestlab.experiments.tables import Arm, Experiment, ExperimentState, Rollout
from digestlab.newsletters.audiences import receives
from digestlab.newsletters.tables import Newsletter
from digestlab_analysis import Decision, Verdict


def require_started(experiment: Experiment) -> None:
    if not experiment.has_started:
        raise ConflictError(f"“{experiment.key}” has not started, so it has no arm to roll out.")


def required_reason(arm: Arm, verdict: Verdict, reason: str | None) -> str | None:
    reason = stated_reason(reason)
    if reason is None and (verdict.decision, verdict.arm) != (Decision.SHIP, arm.name):
        raise ReasonNeededError(
            f"The verdict is not to ship “{arm.name}”, so rolling it out needs a reason for the record. "
            f"The verdict is “{verdict.decision}”. {verdict.reason}"
        )
    return reason


def earlier_rollout(session: Session, newsletter: Newsletter) -> Rollout | None:
    """The one that undoing the rollout in force would bring back."""
    return next(reversed(rollouts_in_force(session, newsletter)[:-1]), None)


def roll_out(session: Session, arm: Arm, verdict: Verdict, reason: str | None = None) -> None:
    """Make a started experiment's arm the default. The experiment stops, or its users would not get it."""
    reason = required_reason(arm, verdict, reason)
    with exclusive_change(session):
        current = rollout_in_force(session, arm.experiment.newsletter)
        if current and current.arm_id == arm.id:
            raise ConflictError(f"“{arm.name}” is the default already.")
        if arm.experiment.state is ExperimentState.RUNNING:
            mark_stopped(session, arm.experiment)
        session.add(Rollout(arm_id=arm.id, treatment=arm.treatment, reason=reason, created_at=clock.now()))
        subject = audit_subject(arm.experiment)
        record(session, "rolled out", subject, arm=arm.name, verdict=verdict.decision, reason=reason)


def undo_rollout(session: Session, experiment: Experiment) -> None:
    """Bring back the default from before. The experiment stays stopped."""
    with exclusive_change(session):
        current = rollout_in_force(session, experiment.newsletter)
        if current is None:
            raise ConflictError("No rollout is in force.")
        if current.arm.experiment is not experiment:
            raise ConflictError(
                f"The rollout in force is that of “{current.arm.experiment.key}”, not of “{experiment.key}”."
            )
        current.undone_at = clock.now()
        record(session, "undid the rollout", audit_subject(experiment), arm=current.arm.name)


@dataclass(frozen=True)
class Reach:
    """`held` counts the others, by the key of the experiment that they are in."""

    users: int
    held: dict[str, int]

    def __str__(self) -> str:
        who = f"{self.users:,} user{'s' * (self.users != 1)}" if self.users else "nobody for now"
        held = "".join(f" {users:,} stay in “{key}” until it stops." for key, users in self.held.items())
        return f"It reaches {who}.{held}"


def default_reach(session: Session, stopping: Experiment) -> Reach:
    """As it is once this experiment has stopped."""
    others = [other for other in running_experiments(session, stopping.newsletter) if other is not stopping]
    counts = select(func.count(), *(func.count().filter(is_assigned_in([other])) for other in others))
    everyone, *held = session.execute(counts.select_from(User).where(receives(stopping.newsletter))).one()
    return Reach(
        everyone - sum(held), {other.key: users for other, users in zip(others, held, strict=True) if users}
    )
