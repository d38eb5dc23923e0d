"""False positives, power and coverage of the verdict's test, on simulated readers.

OMP_NUM_THREADS=1 python -m benchmarks.error_rates [--runs 5000] [--only main|programme]
"""

import argparse
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from benchmarks.programmes import PROGRAMMES, shares
from digestlab_analysis import (
    Aggregates,
    Decision,
    Design,
    Effect,
    Groups,
    Metric,
    allocate,
    cumulate,
    decide,
    past_engagement,
    take_looks,
)

USERS, PAST_SENDS, SENDS, LIFT = 20_000, 8, 4, 0.118
Z_95 = stats.norm.isf(0.025)


@dataclass(frozen=True)
class Scenario:
    """Each user clicks each email with their own probability, drawn from Beta(`shape`) and times `scale`."""

    name: str
    lift: float = 0.0
    weights: tuple[float, ...] = (0.9, 0.1)
    shape: tuple[float, float] = (0.26, 3.74)
    scale: float = 1.0
    drift: tuple[float, ...] = (1.0,) * SENDS
    late_share: float = 0.0  # Joins at the second, third or last send, with no history.
    earlier_lift: float | None = None  # Of an earlier experiment on the same groups, after the history.
    adjust_on_earlier: bool = False
    stratified: bool = False

    def difference(self, sends: int) -> float:
        """The true difference in the rate over the first `sends`."""
        return self.lift * self.scale * self.shape[0] / sum(self.shape) * float(np.mean(self.drift[:sends]))

    def draws(self, rng: np.random.Generator) -> Iterator[tuple[Groups, list[Metric], list[str]]]:
        """Only the number of users with each possible record matters, so those numbers are drawn directly."""
        first, past, earlier, *sends = self._records.T
        columns, metrics = cumulate("clicks", np.transpose(sends), first[:, None] <= np.arange(SENDS))
        emails, clicks = (
            (PAST_SENDS + SENDS, past + earlier) if self.adjust_on_earlier else (PAST_SENDS, past)
        )
        engagement = past_engagement(emails * (first == 0), clicks, clicks)
        chances = np.array([self._chances(treated=arm > 0) for arm in range(len(self.weights))])
        while True:
            if self.stratified:
                users, strata = self._allocated(chances, rng)
            else:
                users, strata = rng.multinomial(np.multiply(USERS, self.weights).astype(int), chances), {}
            table = columns | engagement | strata
            groups = {f"arm {arm}": Aggregates.of(table, counts) for arm, counts in enumerate(users)}
            yield groups, metrics, [*engagement, *strata]

    def _allocated(
        self, chances: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each record's users when the product allocates them on their past clicks, and its stratum."""
        by_past = chances.reshape(len(chances), PAST_SENDS + 1, -1)
        past = np.repeat(np.arange(PAST_SENDS + 1), rng.multinomial(USERS, by_past[0].sum(axis=1)))
        allocation = allocate(self.weights, np.full(USERS, PAST_SENDS), past, past, seed=rng.integers(2**62))
        sizes = [np.bincount(past, allocation.arms == arm, PAST_SENDS + 1) for arm in range(len(chances))]
        users = rng.multinomial(np.array(sizes, int), by_past / by_past.sum(axis=2, keepdims=True))
        stratum = allocation.strata[np.searchsorted(past, self._records[:, 1]).clip(max=USERS - 1)]
        return users.reshape(chances.shape), {f"stratum {n}": stratum == n for n in range(stratum.max())}

    @cached_property
    def _records(self) -> np.ndarray:
        """Every possible user: first send, past clicks, clicks in the earlier experiment, and each send's."""
        firsts = range(SENDS if self.late_share else 1)
        earlier = range(1 if self.earlier_lift is None else SENDS + 1)
        records = itertools.product(firsts, range(PAST_SENDS + 1), earlier, *[(0, 1)] * SENDS)
        return np.array([row for row in records if not (row[0] and row[1]) and not any(row[3 : 3 + row[0]])])

    def _chances(self, treated: bool) -> np.ndarray:
        quantiles = stats.beta.ppf((np.arange(20_000) + 0.5) / 20_000, *self.shape)
        propensity = quantiles.round(12) * self.scale  # SciPy overflows on the tiniest.
        past_chances = stats.binom.pmf(np.arange(PAST_SENDS + 1)[:, None], PAST_SENDS, propensity)
        harmed = propensity * (1 + (self.earlier_lift or 0) * treated)
        earlier_chances = stats.binom.pmf(np.arange(SENDS + 1)[:, None], SENDS, harmed)
        rates = np.minimum(np.outer(self.drift, propensity) * (1 + self.lift * treated), 1)
        chances = []
        for first, past, earlier, *sends in self._records:
            chance = np.prod(np.where(np.array(sends)[:, None], rates, 1 - rates)[first:], axis=0)
            chance *= self.late_share / (SENDS - 1) if first else (1 - self.late_share) * past_chances[past]
            chances.append(np.mean(chance * (1 if self.earlier_lift is None else earlier_chances[earlier])))
        return np.array(chances) / np.sum(chances)


def with_and_without_lift(name: str, **settings: object) -> list[Scenario]:
    return [Scenario(name, lift, **settings) for lift in (0.0, LIFT)]


SCENARIOS = [
    *with_and_without_lift("main"),
    *with_and_without_lift("main, stratified", stratified=True),
    *with_and_without_lift("0.2% rate", scale=0.002 / 0.065),
    *with_and_without_lift("0.2% rate, from few users", shape=(0.008, 3.992)),
    *with_and_without_lift("three arms", weights=(0.8, 0.1, 0.1)),
    *with_and_without_lift("30% join late", late_share=0.3),
    *with_and_without_lift("drifting base rate", drift=(1.1, 0.9, 0.7, 0.5)),
    Scenario("reused groups", earlier_lift=-0.3),
    Scenario("reused, adjusted on the harm (wrong)", earlier_lift=-0.3, adjust_on_earlier=True),
]
COLUMNS = (
    "ship",
    "keep-control",
    "any crossing",
    "covers the lift, 4 looks",
    "covers the difference, 4 looks",
    "covers the lift, 1 look",
    "covers the difference, 1 look",
    "z by email",
    "z, one send",
)


def measure(scenario: Scenario, runs: int, seed: int = 0) -> dict[str, float]:
    """The share of runs with each of `COLUMNS`. The last two are baselines: the usual tests."""
    arms, tally = len(scenario.weights), Counter[str]()
    for groups, metrics, covariates in itertools.islice(scenario.draws(np.random.default_rng(seed)), runs):
        looks = take_looks(groups, metrics, Design(looks=SENDS, arms=arms), covariates)
        once = take_looks(groups, metrics[-1:], Design(arms=arms), covariates)
        decision = decide("clicks", "arm 0", looks).decision
        tally["ship"] += decision is Decision.SHIP
        tally["keep-control"] += decision is Decision.KEEP_CONTROL
        tally["any crossing"] += any(effect.direction for look in looks for effect in look.effects)
        for name, taken in (("4 looks", list(enumerate(looks, 1))), ("1 look", [(SENDS, once[0])])):
            effects = [(sends, effect) for sends, look in taken for effect in look.effects]
            tally[f"covers the lift, {name}"] += all(
                covers(effect.lift_ci, scenario.lift, effect) for _, effect in effects
            )
            tally[f"covers the difference, {name}"] += all(
                covers(effect.difference_ci, scenario.difference(sends), effect) for sends, effect in effects
            )
        tally["z by email"] += z_test_rejects(groups, metrics[-1])
        tally["z, one send"] += z_test_rejects(groups, metrics[0])
    return {column: tally[column] / runs for column in COLUMNS}


def covers(interval: tuple[float, float] | None, truth: float, effect: Effect) -> bool:
    """Where there is no bounded interval, the only claim that can be wrong is a direction."""
    return interval[0] <= truth <= interval[1] if interval else not effect.direction


def z_test_rejects(groups: Groups, metric: Metric) -> bool:
    clicks = np.array([group.total(metric.numerator) for group in groups.values()])
    emails = np.array([metric.trials(group) for group in groups.values()])
    pooled, rates = clicks.sum() / emails.sum(), clicks / emails
    errors = np.sqrt(pooled * (1 - pooled) * (1 / emails[1:] + 1 / emails[0]))
    return bool(np.any(np.abs(rates[1:] - rates[0]) > Z_95 * errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--only", default="", help="A regular expression for the scenarios' names.")
    arguments = parser.parse_args()
    runs = arguments.runs
    by_seed = {seed: one for seed, one in enumerate(SCENARIOS) if re.search(arguments.only, one.name)}
    print(
        f"Simulated, {runs:,} runs a row. A true 5% reads within ±{Z_95 * (0.05 * 0.95 / runs) ** 0.5:.1%}.\n"
    )
    if by_seed:
        print(f"| scenario | lift | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    with ProcessPoolExecutor() as pool:
        rows = pool.map(measure, by_seed.values(), itertools.repeat(runs), by_seed)
        for scenario, row in zip(by_seed.values(), rows, strict=True):
            cells = " | ".join(f"{share:.1%}" for share in row.values())
            print(f"| {scenario.name} | {scenario.lift:.1%} | {cells} |", flush=True)
        parts = [part for name, part in PROGRAMMES.items() if re.search(arguments.only, f"programme {name}")]
        print("\n| programme | share of runs |\n|---|---|\n" * bool(parts), end="")
        for found in pool.map(shares, parts, itertools.repeat(runs)):
            print("\n".join(f"| {name} | {share:.1%} |" for name, share in found.items()), flush=True)


if __name__ == "__main__":
    main()
