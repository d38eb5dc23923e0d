"""The figures of each look, from users' records."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from digestlab.experiments.plan import Plan
from digestlab.metrics.registry import RATES, statistic
from digestlab.results.counts import attribute_column
from digestlab.results.figures import LookFigures
from digestlab.results.records import EVERY_SEND, Columns, Records, sends_up_to
from digestlab_analysis import (
    Boundary,
    Design,
    Guardrail,
    check_guardrail,
    measure_preference,
    past_engagement,
    take_look,
)

MOST_CATEGORIES = 20
"""Of an attribute that is a covariate. Its rarer values are adjusted for together."""


def measure_rates(records: Records, plan: Plan, sends: int, used: Sequence[Boundary]) -> list[LookFigures]:
    """A look after each of the first `sends`. The boundaries already `used` stand."""
    design = Design(plan.alpha, plan.sends, len(records.arms))
    covariates = _covariates(records, plan)
    names = list(covariates(records.where(slice(0))))
    boundaries, looks = list(used), []
    for number in range(1, sends + 1):
        entered = records.where(records["first_send"] <= number)
        counted = entered.where(entered["assigned"] != 0)
        groups = counted.groups(partial(_running_totals, number=number), covariates)
        rates = {}
        for name in sorted(RATES, key=lambda name: name != plan.metric):
            metrics = [statistic(name, f" {look}") for look in range(1, number + 1)]
            rates[name] = take_look(groups, metrics, design, names, boundaries)
            boundaries[number - 1 : number] = [rates[name].boundary]
        looks.append(LookFigures(rates, _guardrails(entered, plan, sends_up_to(number))))
    return looks


def measure_guardrails(records: Records, plan: Plan, sends: int) -> tuple[Guardrail, ...]:
    """As they stand now, over every send: those whose window is open, and those past the plan, too."""
    return _guardrails(records.where(records["first_send"] <= max(sends, 1)), plan, EVERY_SEND)


def measure_interleaving(
    credited: np.ndarray, plan: Plan, sends: int, used: Sequence[Boundary]
) -> list[LookFigures]:
    control, arm = credited[:, :, :sends]
    preferences = measure_preference(control, arm, Design(plan.alpha, plan.sends), boundaries=used)
    return [LookFigures(preference=preference) for preference in preferences]


def _running_totals(records: Records, number: int) -> Columns:
    """At this look and the last. Every send since a user entered counts, an undelivered email as zero."""
    return {
        f"{name} {look}": column
        for look in (number - 1, number)
        for name, column in records.rate_columns(sends_up_to(look), among="assigned").items()
    }


def _covariates(everyone: Records, plan: Plan) -> Callable[[Records], Columns]:
    """Past engagement, and an indicator for each stratum of the allocation and each value of an attribute."""
    categories = [("stratum", value) for value in np.unique(everyone["stratum"])[1:]]
    for name in plan.covariates:
        categories += [(attribute_column(name), code) for code in everyone.commonest(name, MOST_CATEGORIES)]

    def columns(records: Records) -> Columns:
        past = past_engagement(records["past_delivered"], records["past_opened"], records["past_clicked"])
        return {**past, **{f"{name} = {value}": records[name] == value for name, value in categories}}

    return columns


def _guardrails(entered: Records, plan: Plan, sends: int) -> tuple[Guardrail, ...]:
    design = Design(plan.alpha, plan.sends, len(entered.arms))
    guardrails = []
    for name, margin in plan.guardrails.items():
        harmed = entered.per_arm(entered[name] & sends != 0)
        guardrails += check_guardrail(name, margin, entered.arms, entered.per_arm(), harmed, design)
    return tuple(guardrails)
