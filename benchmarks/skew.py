"""Error rates of the test of a skewed mean, on resamples of Hillstrom's real spend.

OMP_NUM_THREADS=1 python -m benchmarks.skew FOLDER [--runs 5000]

FOLDER holds hillstrom.csv.gz. Users are drawn with replacement from all 64,000 customers. With four looks,
each buyer's spend falls in one of four weeks at random. The lifts are simulated: either more users buy, or
each buyer spends more.
"""

import argparse
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from digestlab_analysis import Aggregates, Design, Metric, analyze, take_looks
from digestlab_analysis.contrasts import critical_value

LIFT = 0.3
COLUMNS = ("gain", "loss", "Welch's gain", "Welch's loss")
LIFTS = {"more buyers": (1 + LIFT, 1.0), "larger orders": (1.0, 1 + LIFT)}


def draw(spend: np.ndarray, users: int, looks: int, rng: np.random.Generator, lift=(1.0, 1.0)) -> Aggregates:
    """One arm's running totals. Those who buy nothing are alike, so one row stands for them all."""
    orders = spend[spend > 0]
    buyers = rng.binomial(users, lift[0] * len(orders) / len(spend))
    values, weeks = lift[1] * rng.choice(orders, buyers), rng.integers(looks, size=buyers)
    columns = {str(look): np.append(values * (weeks <= look), 0.0) for look in range(looks)}
    return Aggregates.of(columns, np.append(np.ones(buyers), users - buyers))


def measure(spend: np.ndarray, sizes: tuple[int, int], looks: int, runs: int, seed: int) -> Counter[str]:
    rng, tally, design = np.random.default_rng(seed), Counter[str](), Design(looks=looks)
    metrics = [Metric("spend", str(look), is_rate=False) for look in range(looks)]
    for _ in range(runs):
        control = draw(spend, sizes[0], looks, rng)
        groups = {"control": control, "arm": draw(spend, sizes[1], looks, rng)}
        directions = [look.effects[0].direction for look in take_looks(groups, metrics, design)]
        tally[{1: "gain", -1: "loss", 0: ""}[next(filter(None, directions), 0)]] += 1
        error = sum(group.scatter[-1, -1] / group.count / (group.count - 1) for group in groups.values())
        welch = (groups["arm"].means[-1] - control.means[-1]) / error**0.5
        tally["Welch's gain" if welch > 0 else "Welch's loss"] += abs(welch) > critical_value(0.05)
        for name, lift in LIFTS.items():
            groups["arm"] = draw(spend, sizes[1], looks, rng, lift)
            effects = [look.effects[0] for look in take_looks(groups, metrics, design)]
            truths = LIFT * spend.mean() * np.arange(1, looks + 1) / looks
            tally[f"{name}: difference"] += all(map(covers, (e.difference_ci for e in effects), truths))
            tally[f"{name}: lift"] += all(covers(effect.lift_ci, LIFT) for effect in effects)
            tally[f"{name}: power"] += any(effect.direction > 0 for effect in effects)
    return tally


def covers(interval: tuple[float, float] | None, truth: float) -> bool:
    """An interval with no bounds rules nothing out."""
    return interval is None or interval[0] <= truth <= interval[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5000)
    arguments = parser.parse_args()
    customers = pd.read_csv(arguments.folder / "hillstrom.csv.gz")
    for row in analyze(customers, arm="segment", control="No E-Mail", metrics=["spend"]).comparisons:
        low, high = row.difference_ci
        print(f"{row.arm}: spend differs by {row.difference:.3f} ({low:.3f} to {high:.3f})")

    columns = [*COLUMNS, *(f"{name}: {part}" for name in LIFTS for part in ("difference", "lift", "power"))]
    print(f"\n{arguments.runs:,} runs a row. Welch's test looks once. Coverage is of all looks at once.\n")
    print(f"| users | split | looks | {' | '.join(columns)} |\n{'|---' * (len(columns) + 3)}|")
    for seed, (users, small, looks) in enumerate(itertools.product((20_000, 100_000), (10, 50), (1, 4))):
        sizes = users * (100 - small) // 100, users * small // 100
        tally = measure(customers["spend"].to_numpy(), sizes, looks, arguments.runs, seed)
        cells = " | ".join(f"{tally[column] / arguments.runs:.1%}" for column in columns)
        print(f"| {users:,} | {100 - small}/{small} | {looks} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
