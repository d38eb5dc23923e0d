"""What an experiment could detect, from how the team's own users behave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Aggregates
from digestlab_analysis.boundaries import Boundary, Design, next_boundary
from digestlab_analysis.errors import AnalysisError
from digestlab_analysis.metrics import Metric
from digestlab_analysis.sample_ratio import shares

LONGEST_PLAN = 26
LARGEST_LIFT = 10.0
ASSUMED_CORRELATION = 0.2
"""Stands in when no user has had two emails, so that the history can't show it."""


@dataclass(frozen=True)
class Baseline:
    """A rate, and how much of it is habit.

    `correlation` is between two emails to one user. `past_sends` is the mean number of emails of the users
    who have a history, `history_share` their share of the audience, and `counted_share` the share of emails
    that enter the rate's denominator. With a `spread`, `rate` is the mean of any value, such as a user's
    revenue from one send to the next, and `spread` is its variance.
    """

    rate: float
    correlation: float = ASSUMED_CORRELATION
    past_sends: float = 0.0
    history_share: float = 0.0
    counted_share: float = 1.0
    spread: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.rate < (1 if self.spread is None else math.inf):
            raise AnalysisError(f"A baseline rate must be between 0 and 1, not {self.rate}.")

    @classmethod
    def from_history(cls, history: Aggregates, metric: Metric, audience: int) -> Self | None:
        """Estimate by the method of moments from the users with a history. None if the rate never varied."""
        rate, trials = metric.value(history), metric.trials(history)
        if rate is None or metric.denominator is None or not 0 < rate < 1:
            return None
        events, emails = metric.numerator, metric.denominator
        pairs = history.total_of_squares(emails) - trials
        correlation = ASSUMED_CORRELATION
        if pairs >= 1:
            squares = history.total_of_squares(events) - 2 * rate * history.total_of_products(events, emails)
            squares += rate**2 * history.total_of_squares(emails)
            correlation = min(max((squares / (rate * (1 - rate)) - trials) / pairs, 0.0), 0.99)
        history_share = history.count / max(audience, history.count)
        return cls(
            rate, correlation, trials / history.count, history_share, trials / history.total("delivered")
        )

    @classmethod
    def from_values(cls, values: ArrayLike) -> Self | None:
        """Estimate by the method of moments from users × periods. None unless they vary, about a gain."""
        table = np.asarray(values, dtype=np.float64)
        if not table.size or table.mean() <= 0 or table.var() == 0:
            return None
        periods, spread, correlation = table.shape[1], float(table.var()), ASSUMED_CORRELATION
        if periods > 1:
            correlation = float(table.sum(axis=1).var() / spread - periods) / (periods * (periods - 1))
        return cls(float(table.mean()), min(max(correlation, 0.0), 0.99), periods, 1.0, spread=spread)

    def variance(self, sends: int) -> float:
        """The variance of one user's rate over `sends`, less what their history predicts."""
        habit, noise = self.correlation, 1 - self.correlation
        reliability = habit * self.past_sends / (habit * self.past_sends + noise)
        unexplained = habit * (1 - reliability * self.history_share)
        spread = self.spread or self.rate * (1 - self.rate)
        return spread * (unexplained + noise / (sends * self.counted_share))


@dataclass(frozen=True)
class Forecast:
    """Relative lifts that would be found with the given power. None stands for out of reach."""

    power: float
    detectable_lift: float | None
    detectable_lift_if_even: float | None
    detectable_lift_by_sends: tuple[float | None, ...]
    sends_needed: int | None
    sends_needed_if_even: int | None


def forecast(
    baseline: Baseline,
    users: int,
    weights: Sequence[float],
    sends: int = 4,
    *,
    lift: float = 0.1,
    alpha: float = 0.05,
    power: float = 0.8,
) -> Forecast:
    """The smallest lift that `sends` detect, the sends that `lift` needs, and both under an even split."""
    if not 0.5 <= power < 1:
        raise AnalysisError(f"Power must be at least 0.5 and below 1, not {power}.")
    if not lift > 0:
        raise AnalysisError(f"The lift to plan for must be above zero, not {lift}.")
    even = [1.0] * len(weights)

    def detectable(split: Sequence[float], count: int) -> float | None:
        return detectable_lift(baseline, users, split, count, alpha=alpha, power=power)

    def needed(split: Sequence[float]) -> int | None:
        plans = range(1, LONGEST_PLAN + 1)
        return next((count for count in plans if (detectable(split, count) or math.inf) <= lift), None)

    by_sends = tuple(detectable(weights, count) for count in range(1, max(sends, 8) + 1))
    return Forecast(
        power, detectable(weights, sends), detectable(even, sends), by_sends, needed(weights), needed(even)
    )


def detectable_lift(
    baseline: Baseline,
    users: int,
    weights: Sequence[float],
    sends: int = 4,
    *,
    alpha: float = 0.05,
    power: float = 0.8,
) -> float | None:
    """The relative lift that the smallest arm would show by the last look, by the normal approximation."""
    control, *arms = shares(weights) * users
    design, arm = Design(alpha, sends, len(weights)), min(arms)
    if min(control, arm) < 2:
        return None
    habit = baseline.variance(10**9) / baseline.variance(1)
    deviates = _last_boundary(design, round(min(habit, 0.9), 1)) + scipy.special.ndtri(power)

    def shortfall(lift: float) -> float:
        # A higher rate varies more; the test's variance lies midway between the two arms'.
        midway = baseline.rate * (1 + lift / 2)
        growth = midway / baseline.rate * (1 if baseline.spread else (1 - midway) / (1 - baseline.rate))
        return (
            deviates * math.sqrt(baseline.variance(sends) * growth * (1 / arm + 1 / control))
            - lift * baseline.rate
        )

    largest = LARGEST_LIFT if baseline.spread else 1 / baseline.rate - 1
    return float(scipy.optimize.brentq(shortfall, 0, largest)) if shortfall(largest) < 0 else None


@lru_cache(maxsize=1024)
def _last_boundary(design: Design, habit: float) -> float:
    """The last boundary when any two sends' residuals have the correlation `habit`."""
    boundaries: list[Boundary] = []
    for before in range(design.looks):
        squared = before * (1 + before * habit) / ((before + 1) * (1 + (before - 1) * habit))
        boundaries.append(next_boundary(design, boundaries, math.sqrt(squared)))
    return boundaries[-1].z
