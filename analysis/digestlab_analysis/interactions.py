"""Whether an experiment's effect depends on the arm that a user has in another."""

from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Columns, Floats, aggregate
from digestlab_analysis.estimates import fit
from digestlab_analysis.metrics import Metric
from digestlab_analysis.segments import FEWEST_EVENTS


def interaction_p_value(
    columns: Columns, arms: ArrayLike, other_arms: ArrayLike, metric: Metric, covariates: Sequence[str] = ()
) -> float | None:
    """From a row for each user in both, with their two arms. None if a pair of arms has too few events.

    Two effects that add up, or that multiply, are no interaction. So this is the larger p-value of two Wald
    tests on the table of arms by arms: of its values, and of their logarithms.
    """
    (rows, down), (places, across) = (np.unique(each, return_inverse=True) for each in (arms, other_arms))
    names = [str(cell) for cell in range(len(rows) * len(places))]
    if min(len(rows), len(places)) < 2:
        return None
    cells = fit(aggregate(columns, down * len(places) + across, names), metric, covariates).estimates
    if len(cells) < len(names):
        return None
    values, variances, users = np.array([(one.value, one.variance, one.users) for one in cells.values()]).T
    if not (np.all(values > 0) and np.any(variances > 0)):
        return None
    # A cell that drew no large value by luck looks steadier than it is.
    errors = variances / values**2
    errors = np.maximum(errors, np.average(errors * users, weights=users) / users)
    if errors.max() > 1 / FEWEST_EVENTS:
        return None
    contrasts = np.kron(*(np.diff(np.eye(len(each)), axis=0) for each in (rows, places))).astype(np.float64)
    return max(_wald(contrasts, values, errors * values**2), _wald(contrasts, np.log(values), errors))


def _wald(contrasts: Floats, values: Floats, variances: Floats) -> float:
    gaps = contrasts @ values
    statistic = gaps @ np.linalg.solve(contrasts * variances @ contrasts.T, gaps)
    return float(scipy.special.chdtrc(len(gaps), statistic))
