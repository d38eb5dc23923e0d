"""A/A tests replayed on past sends, where nobody was treated differently and every winner is false."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Aggregates, Groups
from digestlab_analysis.boundaries import Design
from digestlab_analysis.contrasts import Interval, critical_value
from digestlab_analysis.errors import AnalysisError
from digestlab_analysis.estimates import fit
from digestlab_analysis.looks import cumulate, take_looks
from digestlab_analysis.metrics import Metric
from digestlab_analysis.sample_ratio import shares

MOST_RUNS = 20_000


@dataclass(frozen=True)
class Replay:
    """The share of replays that found a difference, and the share if emails were tested as independent.

    For a metric `per_user`, the periods need not be sends, and that second share is the usual test's.
    """

    runs: int
    sends: int
    covariate_sends: int
    false_positive_rate: float
    false_positive_rate_ci: Interval
    false_positive_rate_by_email: float
    per_user: bool = False


def replay_aa(
    events: ArrayLike,
    trials: ArrayLike,
    weights: Sequence[float],
    sends: int = 4,
    *,
    users: ArrayLike | None = None,
    alpha: float = 0.05,
    runs: int = 500,
    seed: int = 0,
    is_rate: bool = True,
) -> Replay:
    """Split the users at random `runs` times, and analyse the last `sends` as an experiment would.

    `events` and `trials` are users × past sends, oldest first; the earlier sends give the covariates. Given
    `users`, each row stands for that many. Unless `is_rate`, `events` may be any values, such as revenue,
    and the usual test that the replay is set beside is Welch's.
    """
    from statsmodels.stats.proportion import proportion_confint

    happened, tried = np.asarray(events, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    if not happened.any():
        raise AnalysisError("An A/A replay needs past sends in which the metric's event happened.")
    if not 1 <= runs <= MOST_RUNS:
        raise AnalysisError(f"The number of runs must be from 1 to {MOST_RUNS:,}, not {runs}.")
    design = Design(alpha, min(sends, happened.shape[1]), len(weights))
    start = happened.shape[1] - design.looks
    columns, metrics = cumulate("rate", happened[:, start:], tried[:, start:], is_rate)
    emails = tried[:, :start].sum(axis=1)
    past = {"has_history": emails > 0, "past_rate": happened[:, :start].sum(axis=1) / np.maximum(emails, 1)}

    # Users with the same record are interchangeable, so a split only draws how many of each go where.
    records, kinds = np.unique(np.array([*columns.values(), *past.values()]), axis=1, return_inverse=True)
    sizes = np.bincount(kinds.ravel(), weights=users).astype(np.int64)
    table = dict(zip([*columns, *past], records, strict=True))
    rng, fractions = np.random.default_rng(seed), shares(weights)
    by_user = by_email = 0
    for _ in range(runs):
        split = rng.multinomial(sizes, fractions).T
        groups = {str(arm): Aggregates.of(table, counts) for arm, counts in enumerate(split)}
        looks = take_looks(groups, metrics, design, list(past))
        by_user += any(effect.direction for look in looks for effect in look.effects)
        by_email += (_differs_by_email if is_rate else _differs_by_welch)(groups, metrics[-1], alpha)
    low, high = proportion_confint(by_user, runs, method="wilson")
    return Replay(
        runs, design.looks, start, by_user / runs, (float(low), float(high)), by_email / runs, not is_rate
    )


def _differs_by_welch(groups: Groups, metric: Metric, alpha: float) -> bool:
    """The usual test of means, with no allowance for skew."""
    estimates = list(fit(groups, metric).estimates.values())
    return any(
        (arm.value - estimates[0].value) ** 2
        > critical_value(alpha) ** 2 * (arm.variance + estimates[0].variance)
        for arm in estimates[1:]
    )


def _differs_by_email(groups: Groups, metric: Metric, alpha: float) -> bool:
    """The usual pooled z-test, which takes one user's emails for independent."""
    events = np.array([group.total(metric.numerator) for group in groups.values()])
    trials = np.maximum([metric.trials(group) for group in groups.values()], 1)
    rates, pooled = events / trials, events.sum() / trials.sum()
    errors = np.sqrt(max(pooled * (1 - pooled), 0) * (1 / trials[1:] + 1 / trials[0]))
    return bool(np.any(np.abs(rates[1:] - rates[0]) > critical_value(alpha) * errors))
