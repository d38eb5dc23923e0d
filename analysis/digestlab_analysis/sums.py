"""What lies behind a sum such as revenue: its cap, its buyers, and the few users who may carry an effect."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Floats, Groups, aggregate
from digestlab_analysis.comparisons import Comparison, compare_raw
from digestlab_analysis.errors import AnalysisError
from digestlab_analysis.metrics import Metric

FEW_USERS = 5
FEWEST_USERS = 100
"""In a smaller arm, any handful of users is a large part of it."""


@dataclass(frozen=True)
class Breakdown:
    """A sum for each user, as the share of buyers times the value for each buyer. Both parts are raw.

    A buyer is a user whose total is not zero. An arm changes who buys, so `per_buyer` compares different
    people, and only describes. `carried_by` is the number of users who make up half of the difference or
    more, if they are few.
    """

    metric: str
    arm: str
    buyers: Comparison
    per_buyer: Comparison
    carried_by: int | None = None

    @property
    def warning(self) -> str | None:
        if self.carried_by is None:
            return None
        who = "One user carries" if self.carried_by == 1 else f"{self.carried_by} users carry"
        return (
            f"{who} half or more of the difference in {self.metric} between {self.arm} and "
            f"{self.buyers.control}. Check their values, and consider a cap."
        )


def cap_level(values: ArrayLike, quantile: float) -> float | None:
    """That quantile of the sizes of the values that aren't zero, or None if all are.

    Give it every arm's users together: a cap for each arm would cut the effect away with the outliers.
    """
    if not 0.5 <= quantile <= 1:
        raise AnalysisError(f"A cap is a quantile from 0.5 to 1, such as 0.999, not {quantile}.")
    sizes = np.abs(np.asarray(values, dtype=np.float64))
    return float(np.quantile(sizes[sizes > 0], quantile)) if np.any(sizes > 0) else None


def capped(values: ArrayLike, quantile: float | None) -> Floats:
    """The values winsorised at their `cap_level`, large refunds included."""
    numbers = np.asarray(values, dtype=np.float64)
    level = None if quantile is None else cap_level(numbers, quantile)
    return numbers if level is None else numbers.clip(-level, level)


def break_down(
    name: str, values: ArrayLike, by: ArrayLike, arms: list[str], alpha: float = 0.05
) -> list[Breakdown]:
    """Every arm against the first, from each user's total and their index into `arms`."""
    totals, codes = np.asarray(values, dtype=np.float64), np.asarray(by)
    bought = totals != 0
    buyers = compare_raw(aggregate({"bought": bought}, codes, arms), Metric(name, "bought"), alpha)
    mean = Metric(name, "total", is_rate=False, may_be_negative=bool(np.any(totals < 0)))
    among: Groups = aggregate({"total": totals[bought]}, codes[bought], arms)
    return [
        Breakdown(name, share.arm, share, each, _carriers(totals[codes == code], totals[codes == 0]))
        for code, (share, each) in enumerate(zip(buyers, compare_raw(among, mean, alpha), strict=True), 1)
    ]


def _carriers(arm: Floats, control: Floats) -> int | None:
    """The fewest users who, were they average, would leave half of the difference or less."""
    if min(len(arm), len(control)) < FEWEST_USERS:
        return None
    difference = arm.mean() - control.mean()
    pulls = np.concatenate([(arm - arm.mean()) / len(arm), (control.mean() - control) / len(control)])
    # Anyone can carry a difference of next to nothing. One user alone makes it one standard error.
    if abs(difference) <= 0.75 * np.sqrt(pulls @ pulls):
        return None
    largest = np.sort(np.partition(pulls / difference, -FEW_USERS)[-FEW_USERS:])[::-1]
    enough = np.flatnonzero(np.cumsum(largest) >= 0.5)
    return int(enough[0]) + 1 if len(enough) else None
