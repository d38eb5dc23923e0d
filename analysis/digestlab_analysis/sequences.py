"""Intervals that hold however often they are read, for a comparison with no planned end."""

import math
from collections.abc import Sequence
from dataclasses import replace

from digestlab_analysis.aggregates import Groups
from digestlab_analysis.boundaries import Design
from digestlab_analysis.comparisons import Effect, adjusted_effects
from digestlab_analysis.estimates import fit
from digestlab_analysis.metrics import Metric


def always_valid_effects(
    groups: Groups,
    metric: Metric,
    sends: int,
    covariates: Sequence[str] = (),
    *,
    alpha: float = 0.05,
    among: int = 1,
) -> tuple[Effect, ...]:
    """Each arm's effect after that many `sends`, on a metric that shares alpha `among` that many.

    The boundary is Robbins's normal mixture, which a sum of independent sends of one size ever crosses with
    a chance under alpha. Users' habits make successive readings more alike than that, and it more cautious.
    """
    design, spread = Design(alpha, arms=len(groups), metrics=among), 1 + 1 / sends
    boundary = math.sqrt(spread * math.log((1 + sends) / design.alpha_per_arm**2))

    def restated(effect: Effect) -> Effect:
        method = f"{effect.method}, always valid by a normal mixture"
        if effect.z is None:
            return replace(effect, method=method)
        p_value = design.comparisons * math.sqrt(1 + sends) * math.exp(-(effect.z**2) / spread / 2)
        return replace(effect, method=method, p_value=min(p_value, 1.0))

    return tuple(map(restated, adjusted_effects(fit(groups, metric, covariates), design, boundary)))
