"""An effect as a total over a year, were the whole audience to get the arm."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.experiments.eligibility import is_in_audience
from digestlab.experiments.plan import Plan
from digestlab.metrics.registry import Measure, Metric
from digestlab.metrics.sources import Emails
from digestlab.results.figures import Projection, Window
from digestlab.results.records import Records
from digestlab_analysis import Comparison

YEAR = timedelta(days=365)


def project(
    session: Session,
    plan: Plan,
    metrics: Mapping[str, Metric],
    comparisons: Sequence[Comparison],
    records: Records,
    taken: Mapping[str, Sequence[Window]],
) -> tuple[Projection, ...]:
    """From each arm's adjusted effects over the windows of the look that was `taken` for it.

    It assumes that the effect lasts, and that sends go on at the same pace. The interval allows for neither.
    """
    rows = [
        (row, row.adjusted_difference, row.adjusted_difference_ci)
        for row in comparisons
        if row.arm in taken and row.metric in metrics and _adds_up(metrics[row.metric])
    ]
    audience = session.scalars(select(func.count()).where(is_in_audience(plan))).one() if rows else 0
    projections = []
    for row, difference, interval in rows:
        times = _times_a_year(metrics[row.metric], records, taken[row.arm])
        if difference is not None and interval and times:
            low, high = (audience * times * limit for limit in interval)
            projections.append(
                Projection(row.metric, row.arm, audience, audience * times * difference, (low, high))
            )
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
