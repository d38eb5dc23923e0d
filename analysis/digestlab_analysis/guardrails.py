"""Harm that a winner must not do, such as more unsubscribes or less revenue."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from digestlab_analysis.aggregates import Aggregates, Groups
from digestlab_analysis.boundaries import Design
from digestlab_analysis.contrasts import Contrast, Interval, critical_value
from digestlab_analysis.estimates import fit
from digestlab_analysis.metrics import Metric


class GuardrailStatus(StrEnum):
    HELD = "held"
    UNCLEAR = "unclear"
    BREACHED = "breached"


@dataclass(frozen=True)
class Guardrail:
    """An arm's metric against the control's, which it may be worse than by a tolerated `margin`.

    It is breached when the whole interval lies beyond the margin, and held when none of it does. The margin
    is in the metric's unit or, if `relative`, a share of the control's value.
    """

    name: str
    arm: str
    margin: float
    status: GuardrailStatus
    value: float | None = None
    control_value: float | None = None
    difference_ci: Interval | None = None
    lower_is_better: bool = True
    is_rate: bool = True
    relative: bool = False


def check_guardrail(
    name: str, margin: float, arms: Sequence[str], users: Sequence[int], harmed: Sequence[int], design: Design
) -> list[Guardrail]:
    """Each arm after the first, from its number of users and how many of them were harmed so far."""
    groups = {
        arm: Aggregates.of_events(name, *counts) for arm, *counts in zip(arms, users, harmed, strict=True)
    }
    return guard(groups, Metric(name, name, lower_is_better=True), margin, design)


def guard(
    groups: Groups,
    metric: Metric,
    margin: float,
    design: Design,
    covariates: Sequence[str] = (),
    *,
    relative: bool = False,
) -> list[Guardrail]:
    """Each arm after the first on any metric, with the intervals that its comparisons have.

    Alpha is split evenly over the looks, because harm should show at the first as readily as at the last.
    """
    fitted, (control, *arms) = fit(groups, metric, covariates), groups
    z, worse = critical_value(design.alpha_per_arm / design.looks), 1 if metric.lower_is_better else -1
    guardrails = []
    for arm in arms:
        status, interval = GuardrailStatus.UNCLEAR, None
        if arm in fitted.estimates and control in fitted.estimates:
            pair = Contrast(
                fitted.estimates[arm],
                fitted.estimates[control],
                fitted.shared_variance,
                metric.may_be_negative,
            )
            if metric.is_rate or pair.standard_error > 0:
                interval = pair.difference_interval(z)
                lifts = pair.lift_interval(z) if relative else None
                # Where a lift has no bounds, the margin is taken of the control's value as it stands.
                tolerated = margin * abs(pair.control.value) if relative and not lifts else margin
                least, most = sorted(worse * limit for limit in lifts or interval)
                if least > tolerated:
                    status = GuardrailStatus.BREACHED
                elif most <= tolerated:
                    status = GuardrailStatus.HELD
        values = metric.value(groups[arm]), metric.value(groups[control])
        kind = metric.lower_is_better, metric.is_rate, relative
        guardrails.append(Guardrail(metric.name, arm, margin, status, *values, interval, *kind))
    return guardrails
