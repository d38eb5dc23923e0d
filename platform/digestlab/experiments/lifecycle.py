"""Start and stop an experiment."""

from datetime import datetime

from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from digestlab import clock, formats
from digestlab.audience.tables import User
from digestlab.audit.log import record
from digestlab.errors import ConflictError
from digestlab.experiments.changes import (
    ReasonNeededError,
    exclusive_change,
    require_unstarted,
    stated_reason,
)
from digestlab.experiments.check import Check, check_and_keep
from digestlab.experiments.drawing import PAST_COUNTS
from digestlab.experiments.eligibility import is_assigned_in
from digestlab.experiments.enrolment import enrol
from digestlab.experiments.lineage import history_cutoff
from digestlab.experiments.lookup import audit_subject
from digestlab.experiments.routing import running_experiments
from digestlab.experiments.tables import Assignment, Experiment, ExperimentState
from digestlab.newsletters.settings import settings_of
from digestlab.progress import Progress, silent
from digestlab.record.history import counts_by_user, past_deliveries
from digestlab.tracking.outcomes import settle


def start(
    session: Session,
    experiment: Experiment,
    override: str | None = None,
    as_of: datetime | None = None,
    progress: Progress = silent,
) -> Check:
    """Complete the groups, check them, and freeze the plan, the covariates and each arm's treatment.

    Unlike groups need an `override`. Recommenders that learn are fitted on what came before `as_of`.
    """
    override = stated_reason(override)
    settle(session, progress)
    require_unstarted(experiment, "it can't start again")
    _require_free_users(session, experiment)
    # Fitting is slow and commits, so it comes before the lock, and both conditions are tested again under it.
    with settings_of(experiment.newsletter):
        treatments = [arm.treatment.frozen(session, as_of, progress) for arm in experiment.arms]
    with exclusive_change(session):
        require_unstarted(experiment, "it can't start again")
        enrol(session, experiment, progress)
        _require_free_users(session, experiment)
        progress("Checking the groups")
        check = check_and_keep(session, experiment)
        if check.balanced is not False or override:
            _renew_covariates(session, experiment)
            for arm, treatment in zip(experiment.arms, treatments, strict=True):
                arm.treatment = treatment
            experiment.state, experiment.started_at = ExperimentState.RUNNING, clock.now()
            experiment.override = override if check.balanced is False else None
            record(session, "started", audit_subject(experiment), check=check.reason, override=override)
            return check
    # Raised only now, so that the groups and the check that refused them are there to be looked at.
    advice = "Start it" if experiment.groups_from else "Draw the groups again, or start it"
    raise ReasonNeededError(
        f"The groups of “{experiment.key}” are unlike: they already behaved differently on past sends "
        f"(p-value {formats.p_value(check.p_value)}). {advice} with a reason for the record."
    )


def stop(session: Session, experiment: Experiment) -> None:
    """Free the users. Opens and clicks go on counting until each send's attribution window closes."""
    with exclusive_change(session):
        if experiment.state is not ExperimentState.RUNNING:
            raise ConflictError(f"“{experiment.key}” is not running: it is {experiment.state}.")
        mark_stopped(session, experiment)


def mark_stopped(session: Session, experiment: Experiment) -> None:
    experiment.state, experiment.stopped_at = ExperimentState.STOPPED, clock.now()
    record(session, "stopped", audit_subject(experiment))


def _require_free_users(session: Session, experiment: Experiment) -> None:
    for other in running_experiments(session, experiment.newsletter):
        in_both = (
            select(func.count())
            .select_from(User)
            .where(is_assigned_in([experiment]), is_assigned_in([other]))
        )
        if shared := session.scalar(in_both):
            advice = (
                "" if experiment.groups_from else ", or draw the groups again from the users who are free"
            )
            raise ConflictError(
                f"{shared:,} of the users of “{experiment.key}” are in “{other.key}”, and a user is in one "
                f"running experiment at a time. Stop “{other.key}” first{advice}."
            )


def _renew_covariates(session: Session, experiment: Experiment) -> None:
    """Count the emails that were sent or imported between the allocation and the start."""
    counts = counts_by_user(past_deliveries(history_cutoff(experiment))).subquery()
    values = {getattr(Assignment, column): counts.c[count] for count, column in PAST_COUNTS.items()}
    session.execute(
        update(Assignment)
        .where(Assignment.experiment_id == experiment.id, Assignment.user_id == counts.c.user_id)
        .where(or_(*(stored != count for stored, count in values.items())))
        .values(values)
        .execution_options(synchronize_session=False)
    )
