"""Who may join an experiment, as SQL conditions on `User`."""

from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Text, and_, cast, exists, select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.audience.users import is_mailable
from digestlab.errors import InputError
from digestlab.experiments.plan import Plan
from digestlab.experiments.tables import Assignment, Experiment


def attribute(name: str) -> ColumnElement[str]:
    """A user's attribute as text. Their language has a column of its own, and counts as one."""
    return cast(User.language if name == "language" else User.attributes[name].as_string(), Text)


def is_in_audience(plan: Plan) -> ColumnElement[bool]:
    return and_(is_mailable(), *(attribute(name).in_(values) for name, values in plan.audience.items()))


def is_assigned_in(experiments: Collection[Experiment]) -> ColumnElement[bool]:
    ids = [experiment.id for experiment in experiments]
    return exists().where(Assignment.user_id == User.id, Assignment.experiment_id.in_(ids)).correlate(User)


def usual_attributes(session: Session) -> list[str]:
    """Those of the newest users, as a hint. Reading every user's would take too long."""
    newest = session.scalars(select(User.attributes).order_by(User.id.desc()).limit(200))
    return sorted({"language"}.union(*newest))


def require_attributes(session: Session, names: Iterable[str]) -> None:
    """A misspelt attribute would otherwise balance nothing, without a word."""
    for name in dict.fromkeys(names):
        if not session.scalar(select(exists().where(attribute(name).is_not(None)))):
            raise InputError(
                f"No user has the attribute “{name}”. Attributes are `language` and the extra columns of the "
                "users file, in lower case with underscores."
            )


def require_audience(session: Session, plan: Plan) -> None:
    """A misspelt value would otherwise show only at the allocation."""
    if not plan.audience or session.scalar(select(exists().where(is_in_audience(plan)))):
        return
    known = []
    for name in plan.audience:
        values = select(attribute(name).label("value")).where(attribute(name).is_not(None)).distinct()
        known.append(f"{name}: {', '.join(session.scalars(values.order_by('value').limit(10)))}")
    raise InputError(
        f"The audience is empty: there are no {plan.audience_in_words}. "
        f"Users' values include {'; '.join(known)}."
    )
