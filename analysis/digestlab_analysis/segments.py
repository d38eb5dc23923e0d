"""Effects within parts of the audience, and whether they differ by more than chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from digestlab_analysis.aggregates import Groups
from digestlab_analysis.comparisons import Comparison, compare_raw
from digestlab_analysis.estimates import fit
from digestlab_analysis.metrics import Metric

FEWEST_EVENTS = 10
"""A segment joins the interaction test with this many events in both arms: its log lift is then normal."""


@dataclass(frozen=True)
class Segment:
    value: str
    users: int
    comparison: Comparison


@dataclass(frozen=True)
class Segmentation:
    """One arm's effect by one attribute. `p_value` tests that the lift is the same in every segment."""

    attribute: str
    arm: str
    segments: tuple[Segment, ...]
    p_value: float | None
    adjusted_p_value: float | None = None


def compare_segments(
    attributes: Mapping[str, Mapping[str, Groups]], metric: Metric, alpha: float = 0.05
) -> list[Segmentation]:
    """A metric by segment, from the groups of each value of each attribute. Attributes must predate the test.

    The interaction test is Cochran's Q on the log lifts, since a lift that is the same everywhere still gives
    larger differences among keen readers. Holm's method corrects it for the attributes and arms tried.
    """
    found = [
        result for name, values in attributes.items() for result in _segment(name, values, metric, alpha)
    ]
    # statsmodels' Holm runs a full garbage collection, which takes longer than all the statistics.
    tested = sorted((result.p_value, at) for at, result in enumerate(found) if result.p_value is not None)
    corrected = 0.0
    for rank, (p_value, at) in enumerate(tested):
        corrected = min(max(corrected, p_value * (len(tested) - rank)), 1.0)
        found[at] = replace(found[at], adjusted_p_value=corrected)
    return found


def _segment(
    attribute: str, values: Mapping[str, Groups], metric: Metric, alpha: float
) -> list[Segmentation]:
    by_arm: dict[str, list[Segment]] = {}
    for value, groups in values.items():
        for comparison in compare_raw(groups, metric, alpha):
            users = groups[comparison.arm].count + groups[comparison.control].count
            by_arm.setdefault(comparison.arm, []).append(Segment(value, users, comparison))
    return [
        Segmentation(attribute, arm, tuple(segments), _interaction(values, metric, arm))
        for arm, segments in by_arm.items()
    ]


def _interaction(values: Mapping[str, Groups], metric: Metric, arm: str) -> float | None:
    lifts, precisions = [], []
    for groups in values.values():
        estimates = fit(groups, metric).estimates
        pair = [estimates[name] for name in (arm, next(iter(groups))) if name in estimates]
        if len(pair) == 2 and all(side.variance and side.value > 0 for side in pair):
            errors = [side.variance / side.value**2 for side in pair]
            if metric.is_rate:
                events = min(side.value * (side.trials or 0) for side in pair)
            else:
                # An arm that drew no large value by luck looks steadier than it is.
                typical = np.average(
                    [error * side.users for error, side in zip(errors, pair, strict=True)],
                    weights=[side.users for side in pair],
                )
                errors = [max(error, typical / side.users) for error, side in zip(errors, pair, strict=True)]
                events = 1 / max(errors)
            if events >= FEWEST_EVENTS:
                lifts.append(math.log(pair[0].value / pair[1].value))
                precisions.append(1 / sum(errors))
    if len(lifts) < 2:
        return None
    statistic = np.dot(precisions, (np.array(lifts) - np.average(lifts, weights=precisions)) ** 2)
    return float(scipy.special.chdtrc(len(lifts) - 1, statistic))
