"""Whom the default reaches: the users who may be mailed and are in no running experiment."""

from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.audience.users import is_mailable
from digestlab.experiments.eligibility import is_assigned_in
from digestlab.experiments.routing import running_experiments
from digestlab.experiments.tables import Experiment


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
    others = [other for other in running_experiments(session) if other is not stopping]
    counts = select(func.count(), *(func.count().filter(is_assigned_in([other])) for other in others))
    everyone, *held = session.execute(counts.select_from(User).where(is_mailable())).one()
    return Reach(
        everyone - sum(held), {other.key: users for other, users in zip(others, held, strict=True) if users}
    )
