"""What an operator should know about an experiment before trusting it."""

from digestlab.experiments.lineage import family
from digestlab.experiments.plan import Plan, Rate, plan_of
from digestlab.experiments.tables import Experiment


def plan_warnings(experiment: Experiment) -> list[str]:
    warnings = []
    if plan_of(experiment).metric is Rate.CLICK_TO_OPEN_RATE:
        warnings.append(
            "The primary metric is click_to_open_rate. Subjects are made from the recommendations, so the "
            "arms change who opens, and this rate compares different people. click_through_rate is safer."
        )
    if experiment.is_interleaving and plan_of(experiment).guardrails not in ({}, Plan().guardrails):
        warnings.append("Its guardrails are not checked: every user gets both arms, so there is no control.")
    if experiment.override:
        warnings.append(
            f"It started although its groups were unlike. The reason given: {experiment.override}"
        )
    if earlier := _predecessors(experiment):
        keys = ", ".join(f"“{key}”" for key in earlier)
        warnings.append(
            f"These are the groups of {keys}, so beware of carry-over: what they were sent there may still "
            "affect them, and no adjustment can tell that from an effect of the new arms."
        )
    return warnings


def _predecessors(experiment: Experiment) -> list[str]:
    """The experiment that it takes its groups from, and any other that mailed them before it did."""
    own = experiment.treated_from
    return [
        other.key
        for other in family(experiment)
        if other is experiment.groups_from or (other.treated_from and (not own or other.treated_from < own))
    ]
