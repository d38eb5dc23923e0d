"""The statistics on three public sets of real experiments, beside statsmodels and SciPy used directly.

python -m benchmarks.real_experiments FOLDER

FOLDER holds hillstrom.csv.gz, upworthy.csv.gz and asos.csv.gz; docs/benchmarks.md names their sources.
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

from digestlab_analysis import Analysis, Summary, analyze, analyze_counts, analyze_summaries

FAULTY_WEEKS = (201326, 201402)
"""Upworthy's publishers warn that its randomisation was faulty from 2013-06-25 to 2014-01-10."""


def outcomes(analysis: Analysis) -> list[str]:
    """For each comparison, `figures` or its reason for lacking some. Raises if it has neither, or a NaN."""
    json.dumps(asdict(analysis), allow_nan=False)
    for comparison in analysis.comparisons:
        if None in (value for name, value in vars(comparison).items() if name != "unavailable"):
            assert comparison.unavailable, comparison
    return [comparison.unavailable or "figures" for comparison in analysis.comparisons]


def hillstrom(frame: pd.DataFrame) -> None:
    analysis = analyze(frame, arm="segment", control="No E-Mail", metrics=["visit", "conversion"])
    print(f"Hillstrom: sample-ratio p = {analysis.sample_ratio.p_value:.3f}")
    for row in analysis.comparisons:
        arm, control = (frame.loc[frame["segment"] == name, row.metric] for name in (row.arm, row.control))
        reference = confint_proportions_2indep(arm.sum(), len(arm), control.sum(), len(control))
        print(
            f"  {row.arm}, {row.metric}: {row.difference:.6f} ({row.difference_ci[0]:.5f} to "
            f"{row.difference_ci[1]:.5f}), lift {row.lift:.4f}, z {stats.norm.isf(row.p_value / 2):.3f}; "
            f"statsmodels' interval differs by {np.abs(np.subtract(reference, row.difference_ci)).max():.0e}"
        )


def upworthy(frame: pd.DataFrame) -> None:
    tally, failed = Counter[str](), {True: [], False: []}
    for _, test in frame.groupby("clickability_test_id"):
        users, clicks = (
            {f"arm {i}": int(n) for i, n in enumerate(test[name])} for name in ("impressions", "clicks")
        )
        analysis = analyze_counts(users, {"clicks": clicks})
        tally.update(outcomes(analysis))
        failed[FAULTY_WEEKS[0] <= test["test_week"].iloc[0] <= FAULTY_WEEKS[1]].append(
            not analysis.sample_ratio.ok
        )
    print(f"Upworthy: {len(failed[True]) + len(failed[False]):,} tests, {tally.total():,} comparisons")
    faulty, sound = np.mean(failed[True]), np.mean(failed[False])
    print(f"  sample ratio fails in {faulty:.1%} of tests in the faulty weeks, and {sound:.1%} of the others")
    print_tally(tally)


def asos(frame: pd.DataFrame) -> None:
    tally, p_values = Counter[str](), []
    for row in frame.itertuples():
        control = Summary(int(row.count_c), row.mean_c, row.variance_c)
        treatment = Summary(int(row.count_t), row.mean_t, row.variance_t)
        analysis = analyze_summaries({"control": control, "treatment": treatment})
        tally.update(outcomes(analysis))
        p_values.append(analysis.comparisons[0].p_value)
    sides = [
        np.array([frame[f"mean_{side}"], frame[f"variance_{side}"] ** 0.5, frame[f"count_{side}"]])
        for side in "ct"
    ]
    with np.errstate(invalid="ignore"):  # Some checkpoints have no users.
        welch = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False).pvalue
    gap = np.nanmax(np.abs(np.array(p_values, dtype=float) - welch))
    print(f"ASOS: {len(frame):,} checkpoints; p-values differ from SciPy's Welch test by at most {gap:.0e}")
    print_tally(tally)


def print_tally(tally: Counter[str]) -> None:
    for outcome, count in tally.most_common():
        print(f"  {count:>6,}  {outcome}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for report in (hillstrom, upworthy, asos):
        report(pd.read_csv(folder / f"{report.__name__}.csv.gz"))


if __name__ == "__main__":
    main()
