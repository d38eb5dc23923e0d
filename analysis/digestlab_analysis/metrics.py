"""What is measured: a mean over users, or a ratio of two totals."""

from dataclasses import dataclass

import numpy as np

from digestlab_analysis.aggregates import Aggregates, Floats


@dataclass(frozen=True)
class Metric:
    """The total of `numerator` over the total of `denominator`, or over the users when there is none.

    A rate counts events among trials, so it lies between 0 and 1 and gets methods that suit rare events.
    """

    name: str
    numerator: str
    denominator: str | None = None
    is_rate: bool = True
    lower_is_better: bool = False
    may_be_negative: bool = False

    def trials(self, group: Aggregates) -> float:
        return group.count if self.denominator is None else group.total(self.denominator)

    def value(self, group: Aggregates) -> float | None:
        trials = self.trials(group)
        if trials <= 0:
            return None
        return group.mean(self.numerator) / (trials / group.count)

    def linearised(self, group: Aggregates) -> Floats:
        """Weights on the columns that give each user's influence on the value: the delta method."""
        weights = np.zeros(len(group.names))
        per_user = self.trials(group) / group.count
        weights[group.names.index(self.numerator)] = 1 / per_user
        if self.denominator is not None:
            weights[group.names.index(self.denominator)] -= group.mean(self.numerator) / per_user**2
        return weights


# Each column counts one user's emails. The `observed` ones leave out those that a privacy proxy fetched,
# whose opening can't be seen; where there is no proxy they equal the plain ones.
OPEN_RATE = Metric("open_rate", "observed_opened", "observed")
CLICK_THROUGH_RATE = Metric("click_through_rate", "clicked", "delivered")
CLICK_TO_OPEN_RATE = Metric("click_to_open_rate", "observed_clicked", "observed_opened")
RATES = {metric.name: metric for metric in (OPEN_RATE, CLICK_THROUGH_RATE, CLICK_TO_OPEN_RATE)}
