"""Group-sequential boundaries that spend alpha on the looks' own correlation (Slud and Wei 1982).

The same users come back at every look, so looks are more alike than the textbook's independent increments.
Cumulative totals of exchangeable sends form a Markov chain: the correlation of each look with the one before
settles the joint distribution, and the crossing probabilities follow by numerical integration.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from digestlab_analysis.aggregates import Floats
from digestlab_analysis.contrasts import LARGEST_Z, critical_value, two_sided_p
from digestlab_analysis.errors import AnalysisError

MOST_LOOKS = 52

_LARGEST_CORRELATION = 0.999  # Assuming less than the truth is conservative, and keeps the grid small.
_GRID_END = 9.0


@dataclass(frozen=True)
class Design:
    """The error budget: a two-sided `alpha`, shared by the `looks` and, by Bonferroni, arms and metrics."""

    alpha: float = 0.05
    looks: int = 1
    arms: int = 2
    metrics: int = 1

    def __post_init__(self) -> None:
        if not 0 < self.alpha <= 0.5:
            raise AnalysisError(f"alpha must be above 0 and at most 0.5, not {self.alpha}.")
        if not 1 <= self.looks <= MOST_LOOKS:
            raise AnalysisError(f"The number of sends must be from 1 to {MOST_LOOKS}, not {self.looks}.")
        if self.arms < 2:
            raise AnalysisError("A comparison needs at least two arms.")

    @property
    def comparisons(self) -> int:
        return (self.arms - 1) * self.metrics

    @property
    def alpha_per_arm(self) -> float:
        return self.alpha / self.comparisons

    def spent(self, look: int) -> float:
        """The alpha that one arm may have used by a look: Lan and DeMets' O'Brien–Fleming form, each side."""
        if look == 0:
            return 0.0
        z = critical_value(self.alpha_per_arm / 2) * math.sqrt(self.looks / look)
        return 2 * two_sided_p(min(z, LARGEST_Z - 1 / look))

    def adjusted_p(self, z: float, boundary: float) -> float:
        """The p-value of `z` with its error widened to the boundary: under alpha just when it crosses."""
        for_looks = two_sided_p(z * critical_value(self.alpha_per_arm) / boundary)
        return min(for_looks * self.comparisons, 1.0)


@dataclass(frozen=True)
class Boundary:
    """The size of z that decides at a look, and that look's correlation with the one before."""

    z: float
    correlation: float = 0.0


def next_boundary(design: Design, earlier: Sequence[Boundary] = (), correlation: float = 0.0) -> Boundary:
    """The boundary that follows the `earlier` ones, which stay as they were used."""
    look = len(earlier) + 1
    if look > design.looks:
        raise AnalysisError(f"The design has only {design.looks} looks.")
    budget = design.spent(look) - design.spent(look - 1)
    lowest, highest = critical_value(design.spent(look)), critical_value(budget)
    correlation = min(abs(correlation), _LARGEST_CORRELATION)
    if highest - lowest < 1e-4:
        return Boundary(highest, correlation)

    points, masses = _undecided(earlier, correlation)
    centres, spread = correlation * points, math.sqrt(1 - correlation**2)

    def overspend(z: float) -> float:
        return float(2 * masses @ scipy.special.ndtr((centres - z) / spread)) / budget - 1

    return Boundary(scipy.optimize.brentq(overspend, lowest / 2, highest + 1, xtol=1e-6), correlation)


def _undecided(earlier: Sequence[Boundary], correlation: float) -> tuple[Floats, Floats]:
    """The distribution of the latest z, with no effect, over the paths that have crossed no boundary."""
    correlations = [0.0, *(boundary.correlation for boundary in earlier[1:]), correlation]
    spreads = [math.sqrt(1 - value**2) for value in correlations]
    points, masses = np.zeros(1), np.ones(1)
    for look, boundary in enumerate(earlier):
        end = min(boundary.z, _GRID_END)
        grid, weights = _simpson(end, min(spreads[look : look + 2]) / 4)
        steps = (grid[:, None] - correlations[look] * points) / spreads[look]
        density = np.exp(-0.5 * steps**2) @ masses / (spreads[look] * math.sqrt(2 * math.pi))
        points, masses = grid, density * weights
    return points, masses


def _simpson(end: float, largest_step: float) -> tuple[Floats, Floats]:
    intervals = 2 * math.ceil(end / largest_step)
    weights = np.where(np.arange(intervals + 1) % 2, 4.0, 2.0)
    weights[[0, -1]] = 1.0
    return np.linspace(-end, end, intervals + 1), weights * 2 * end / intervals / 3
