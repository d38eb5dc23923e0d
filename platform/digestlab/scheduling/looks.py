"""Take looks when they fall due, and tell the admins what they found."""

from urllib.parse import quote

from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab.experiments.tables import Experiment, ExperimentState
from digestlab.jobs.registry import isolated
from digestlab.mail.notices import alert_admins
from digestlab.results.figures import Results
from digestlab.results.snapshots import is_fresh, last_snapshot, take_snapshot
from digestlab.settings import current_settings
from digestlab_analysis import Decision, GuardrailStatus


def watch_experiments(session: Session) -> None:
    """Count again wherever something has happened, or clicks or unsubscribes may still come in."""
    for experiment in session.scalars(select(Experiment).where(Experiment.started_at.is_not(None))).all():
        with isolated(session, f"Watching the experiment {experiment.key}"):
            results = last_snapshot(session, experiment)
            running = experiment.state is ExperimentState.RUNNING
            if results is None or ((running or results.provisional) and not is_fresh(results)):
                results = take_snapshot(session, experiment)
            _alert(session, experiment, results)


def _alert(session: Session, experiment: Experiment, results: Results) -> None:
    def tell(about: str, subject: str, text: str) -> None:
        link = f"{current_settings().base_url}/experiments/{quote(experiment.key)}/results"
        alert_admins(
            session, f"results {experiment.id} {about}", f"{experiment.key}: {subject}", f"{text}\n\n{link}"
        )

    for guardrail in results.guardrails:
        if guardrail.status is GuardrailStatus.BREACHED:
            text = (
                f"So far, {guardrail.value:.2%} of the users in {guardrail.arm} have had {guardrail.name}, "
                f"against {guardrail.control_value:.2%} in the control."
            )
            about, subject = f"{guardrail.name} {guardrail.arm}", f"{guardrail.arm} breaches a guardrail"
            if guardrail.arm == results.rolled_out:
                tell(f"{about} rolled out", f"{subject}, and is the default", f"{text} Undo the rollout.")
            elif results.state is ExperimentState.RUNNING:
                tell(about, subject, f"{text} Consider stopping the experiment.")
            else:
                tell(about, subject, text)
    verdict = results.verdict
    if verdict.decision is Decision.INVALID:
        tell(verdict.decision, "a health check has failed", verdict.reason)
    elif verdict.decision is not Decision.WAIT and results.looks:
        tell(verdict.decision, f"the verdict is {verdict.decision}", verdict.reason)
