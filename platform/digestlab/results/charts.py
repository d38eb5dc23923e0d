"""The plots of the results page."""

from markupsafe import Markup

from digestlab import formats
from digestlab.metrics.registry import RATES
from digestlab.results.figures import Results
from digestlab.web.plots import Estimate, Series, interval_plot, line_plot
from digestlab_analysis import Comparison, Preference, Segmentation


def primary_plot(results: Results) -> Markup:
    rows = []
    for row in results.comparisons:
        if row.metric == results.primary_metric:
            sends = results.adjusted_sends.get(row.arm, 0)
            earlier = f" after send {sends}" if sends < len(results.sends) else ""
            rows.append(Estimate(f"{row.arm}, adjusted{earlier}", row.adjusted_lift, row.adjusted_lift_ci))
            rows.append(_raw_lift(f"{row.arm}, raw", row))
    return interval_plot("Lift over the control. An adjusted interval clear of zero is a result.", rows)


def rates_plot(results: Results, arm: str) -> Markup:
    rows = [
        Estimate(RATES[row.metric].label, row.adjusted_lift, row.adjusted_lift_ci)
        for row in results.comparisons
        if row.arm == arm
    ]
    return interval_plot("Adjusted lift in each rate", rows)


def preference_plot(preference: Preference, control: str, arm: str) -> Markup:
    lead = None if preference.share is None else preference.share - 0.5
    interval = [limit - 0.5 for limit in preference.share_ci] if preference.share_ci else None
    title = f"Share of the credited clicks. Left of 50%, readers prefer {control}; right of it, {arm}."
    return interval_plot(title, [Estimate(arm, lead, interval)], lambda value: formats.percent(value + 0.5))


def sends_plots(results: Results) -> list[Markup]:
    """One for each arm."""
    labels = [send.window.send + ("" if send.window.closed else " (provisional)") for send in results.sends]
    return [
        interval_plot(f"Raw lift of {rows[0].arm} in each send alone", list(map(_raw_lift, labels, rows)))
        for rows in zip(*(send.comparisons for send in results.sends), strict=True)
    ]


def position_effect_plots(results: Results) -> list[Markup]:
    """One for each arm. They show differences, since far down a list clicks are too few for a lift."""
    return [
        interval_plot(
            f"Raw difference between {rows[0].arm} and {rows[0].control}",
            [Estimate(f"item {n}", row.difference, row.difference_ci) for n, row in enumerate(rows, 1)],
            formats.points,
        )
        for rows in zip(*(effect.comparisons for effect in results.positions), strict=True)
    ]


def positions_plot(results: Results) -> Markup:
    series = [
        Series(
            arm.name, [clicks / arm.delivered if arm.delivered else None for clicks in arm.clicks_by_position]
        )
        for arm in results.arms
    ]
    labels = [f"item {position}" for position in range(1, len(series[0].values) + 1)]
    return line_plot("Share of delivered emails with a click on each position", labels, series)


def segments_plot(segmentation: Segmentation) -> Markup:
    rows = [_raw_lift(f"{part.value} ({part.users:,})", part.comparison) for part in segmentation.segments]
    return interval_plot("Raw lift in each segment, with its number of users", rows)


def _raw_lift(label: str, comparison: Comparison) -> Estimate:
    return Estimate(label, comparison.lift, comparison.lift_ci)
