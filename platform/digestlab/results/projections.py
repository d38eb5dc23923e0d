"""An effect as a total over a year, were the whole audience to get the arm."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

import numpy as np

from digestlab.experiments.plan import Plan
from digestlab.metrics.registry import Measure, Metric
from digestlab.metrics.sources import Emails
from digestlab.results.figures import LookFigures, Projection, Window
from digestlab.results.measurements import effects_at
from digestlab.results.records import Records
from digestlab.results.series import Series

YEAR = timedelta(days=365)


def project(
    series: Iterable[Series], plan: Plan, looks: Mapping[str, LookFigures], windows: Sequence[Window]
) -> tuple[Projection, ...]:
    """From each arm's adjusted effects at one of the `looks` that have been taken.

    It assumes that the effect lasts, and that sends go on at the same pace. The interval allows for neither.
    """
    projections = []
    for each in (each for each in series if _adds_up(each.metric)):
        audience = round(sum(each.records.per_arm()) / plan.share)
        for arm, effect in effects_at(each, plan, looks).items():
            times = _times_a_year(each.metric, each.records, windows[: looks[arm].number])
            if effect.difference is not None and effect.difference_ci and times:
                total, low, high = (audience * times * x for x in (effect.difference, *effect.difference_ci))
                projections.append(Projection(each.metric.key, arm, audience, total, (low, high)))
    return tuple(projections)


def _adds_up(metric: Metric) -> bool:
    """A share of users, or of some of the emails, is no multiple of anything."""
    return metric.measure is not Measure.SHARE and metric.per in (None, Emails("delivered"))


def _times_a_year(metric: Metric, records: Records, windows: Sequence[Window]) -> float | None:
    """How often a year holds what a user's value was measured over: one email, or their time in the test."""
    end, entered = windows[-1].closes_at, records.where(records["first_send"] <= len(windows))
    if end is None or not entered["users"].any():
        return None
    if metric.per is None:
        years = np.array([(end - window.started_at) / YEAR for window in windows])
        mean = float(np.average(years[entered["first_send"] - 1], weights=entered["users"]))
        return 1 / mean if mean > 0 else None
    # One send shows no pace, and sends within hours of each other no usual one.
    gap = (windows[-1].started_at - windows[0].started_at) / max(len(windows) - 1, 1)
    tracked = float(np.average(entered["assigned"] != 0, weights=entered["users"]))
    return tracked * (YEAR / gap) if gap > timedelta(hours=12) else None
