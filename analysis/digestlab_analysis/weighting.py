"""Users who stand in for others, each weighted by the inverse of their chance of being the stand-in."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Floats


def weighted_totals(
    weights: Floats, arms: ArrayLike, amounts: Floats, trials: Floats | None = None
) -> dict[str, Floats]:
    """From periods × users, each user's `total` and, for a ratio, its `trials`.

    A ratio's two columns shrink to the arm's effective size (Kish), so that unequal weights don't pass for
    a design effect, which the other arms would lean on.
    """
    total = np.sum(weights * amounts, axis=0)
    if trials is None:
        return {"total": total}
    codes, mean = np.asarray(arms, np.int64), weights.mean(axis=0)
    shrink = (np.bincount(codes, mean) / np.maximum(np.bincount(codes, mean**2), 1e-300))[codes]
    return {"total": total * shrink, "trials": np.sum(weights * trials, axis=0) * shrink}


def weighted_covariates(weights: Floats, covariates: Mapping[str, Floats]) -> dict[str, Floats]:
    """A weight is 1 on average whatever came before it, so these still have one mean in every arm."""
    mean = weights.mean(axis=0)
    return {"weight": mean} | {name: mean * column for name, column in covariates.items()}
