"""Every metric. To add one, list it here: plans, flags, forms, results and the API follow."""

from dataclasses import dataclass

import digestlab_analysis as analysis


@dataclass(frozen=True)
class Rate:
    """One of the record's `counts` over another. `assumed` stands in where there is no history."""

    label: str
    formula: str
    counts: tuple[str, str]
    assumed: float
    caution: str | None = None


RATES = {
    "open_rate": Rate("open rate", "opened ÷ delivered", ("observed_opened", "observed"), 0.35),
    "click_through_rate": Rate("click-through rate", "clicked ÷ delivered", ("clicked", "delivered"), 0.065),
    "click_to_open_rate": Rate(
        "click-to-open rate",
        "clicked ÷ opened",
        ("observed_clicked", "observed_opened"),
        0.065 / 0.35,
        "Subjects are made from the recommendations, so the arms change who opens, and this rate compares "
        "different people. click_through_rate is safer.",
    ),
}
MARGINS = {"unsubscribes": 0.002, "complaints": 0.0005, "bounces": 0.005}
"""For each of the record's harms, the rise in the share of users that a plan tolerates by default."""


def statistic(key: str, suffix: str = "") -> analysis.Metric:
    top, bottom = RATES[key].counts
    return analysis.Metric(key, top + suffix, bottom + suffix)
