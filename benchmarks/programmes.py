"""Error rates of layers, ramps, drops and holdouts, on simulated readers. `error_rates` runs these.

Each run draws its users, and puts them through the product's own allocation and statistics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from digestlab_analysis import (
    Design,
    Look,
    Metric,
    aggregate,
    allocate,
    always_valid_effects,
    cumulate,
    decide,
    interaction_p_value,
    past_engagement,
    take_look,
    weighted_covariates,
    weighted_totals,
)

USERS, PAST_SENDS, SENDS, WEEKS, ALPHA = 20_000, 8, 4, 26, 0.05
EVEN, LIFT = (1, 1), 0.07
RATE = Metric("clicks", "clicks", "sends")


@dataclass(frozen=True)
class Groups:
    arms: np.ndarray
    covariates: dict[str, np.ndarray]


class Readers:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.habit = rng, rng.beta(0.26, 3.74, USERS)
        self.past = rng.binomial(PAST_SENDS, self.habit)

    def draw(self, weights: Sequence[float], beside: Sequence[Groups] = (), first=None) -> Groups:
        """Across the arms of the experiments `beside` it. Those with one `first` send are drawn together."""
        arms, strata = np.zeros((2, USERS), int)
        for cohort in [slice(None)] if first is None else [first == send for send in np.unique(first)]:
            past, others = self.past[cohort], [other.arms[cohort].astype("U1") for other in beside]
            emails = np.full(len(past), PAST_SENDS)
            drawn = allocate(weights, emails, past, past, others, seed=self.rng.integers(2**62))
            arms[cohort], strata[cohort] = drawn.arms, drawn.strata + strata.max() + 1
        engagement = past_engagement(np.full(USERS, PAST_SENDS), self.past, self.past)
        return Groups(arms, engagement | {f"stratum {n}": strata == n for n in np.unique(strata)[1:]})

    def dice(self, sends: int = SENDS) -> np.ndarray:
        return self.rng.random((USERS, sends), np.float32)

    def clicks(self, factor, drift=1.0, dice=None) -> np.ndarray:
        return (self.dice() if dice is None else dice) < (self.habit * factor)[:, None] * drift


def looks_at(groups: Groups, clicks: np.ndarray, first=None, drop_worst: bool = False) -> list[Look]:
    """A look after each send, on the users who have entered."""
    entered = np.ones_like(clicks) if first is None else first[:, None] <= np.arange(SENDS)
    columns, metrics = cumulate("clicks", clicks & entered, entered)
    names = [str(arm) for arm in range(groups.arms.max() + 1)]
    design, looks = Design(ALPHA, SENDS, len(names)), []
    for send in range(SENDS):
        if not send or first is not None:
            totals = aggregate(
                columns | groups.covariates, np.where(entered[:, send], groups.arms, -1), names
            )
        used = [look.boundary for look in looks]
        looks.append(take_look(totals, metrics[: send + 1], design, list(groups.covariates), used))
        if drop_worst and not send:
            worst = min(looks[0].effects, key=lambda effect: effect.difference).arm
            totals = {arm: group for arm, group in totals.items() if arm != worst}
    return looks


def crosses(looks: Sequence[Look]) -> bool:
    return any(effect.direction for look in looks for effect in look.effects)


def warns(own: Groups, other: Groups, clicks: np.ndarray) -> bool:
    """At any of the looks."""
    for sends in range(1, SENDS + 1):
        columns = {"clicks": clicks[:, :sends].sum(axis=1), "sends": np.full(USERS, sends)} | own.covariates
        p_value = interaction_p_value(columns, own.arms, other.arms, RATE, list(own.covariates))
        if p_value is not None and p_value * SENDS < ALPHA:
            return True
    return False


def overlap(readers: Readers) -> dict[str, bool]:
    other = readers.draw(EVEN)
    own = readers.draw(EVEN, [other])
    clicks, lifted = readers.clicks(1 + 0.2 * other.arms), 1 + 0.2 * other.arms
    return {
        "False positive: A/A beside a +20% experiment": crosses(looks_at(own, clicks)),
        "False warning of an interaction: A/A beside +20%": warns(own, other, clicks),
        "False warning of an interaction: +20% times +20%": warns(
            own, other, readers.clicks(lifted * (1 + 0.2 * own.arms))
        ),
        "True warning: +20% in one arm of the other, none in its second": warns(
            own, other, readers.clicks(1 + 0.2 * own.arms * other.arms)
        ),
    }


def ramp(readers: Readers) -> dict[str, bool]:
    first = np.digitize(readers.rng.random(USERS), [0.1, 0.3])
    clicks = readers.clicks(1, np.array([1.1, 0.9, 0.7, 0.5]))
    looks = looks_at(readers.draw(EVEN, first=first), clicks, first)
    return {
        "False positive: a ramp of 10%, 30%, 100%, as the rate falls from 1.1 to 0.5 times": crosses(looks)
    }


def drop(readers: Readers) -> dict[str, bool]:
    looks = looks_at(readers.draw((1, 1, 1)), readers.clicks(1), drop_worst=True)
    return {"False positive: three arms, the worst dropped at the first look": crosses(looks)}


def holdout(readers: Readers) -> dict[str, bool]:
    groups, dice = readers.draw((0.1, 0.9)), readers.dice(WEEKS)
    covariates = {name: column for name, column in groups.covariates.items() if "stratum" not in name}

    def readings(clicks: np.ndarray, restart: int = WEEKS) -> list[int]:
        parts = [
            cumulate(f"{at}", part, np.ones_like(part))
            for at, part in enumerate(np.hsplit(clicks, range(restart, WEEKS, restart)))
        ]
        columns = {name: column for part, _ in parts for name, column in part.items()}
        totals = aggregate(columns | covariates, groups.arms, ["held", "rest"])
        return [
            always_valid_effects(totals, metric, sends, list(covariates))[0].direction
            for _, metrics in parts
            for sends, metric in enumerate(metrics, 1)
        ]

    clicks, lifted = readers.clicks(1, dice=dice), readers.clicks(1 + 0.15 * groups.arms, dice=dice)
    return {
        "False positive: a 10% holdout, read weekly for 26 weeks": any(readings(clicks)),
        "False positive: the same, with an idle rollout every 4 weeks": any(readings(clicks, 4)),
        "Power: that holdout, against +15%": 1 in readings(lifted),
    }


def stand_ins(readers: Readers) -> dict[str, bool]:
    """One experiment follows another among the others, and its arm adds 20% and is never rolled out."""
    rest, weeks = readers.draw((0.1, 0.9)).arms, np.arange(WEEKS)
    tested = np.array([readers.draw(EVEN).arms for _ in range(2)])[2 * weeks // WEEKS] * rest
    clicks = readers.clicks(1, 1 + 0.2 * tested.T, readers.dice(WEEKS)).T
    weights = np.where(rest, 2.0 * (1 - tested), 1)
    engagement = past_engagement(np.full(USERS, PAST_SENDS), readers.past, readers.past)

    def direction(sends: int) -> int:
        columns = weighted_totals(weights[:sends], rest, clicks[:sends], np.ones((sends, 1)))
        covariates = weighted_covariates(weights[:sends], engagement)
        totals = aggregate(columns | covariates, rest, ["held", "rest"])
        return always_valid_effects(totals, Metric("clicks", *columns), sends, list(covariates))[0].direction

    return {"False positive: that holdout, while +20% arms are under test": any(map(direction, weeks + 1))}


def power(readers: Readers) -> dict[str, bool]:
    """The same dice decide the clicks alone and together, which steadies the ratio of the two powers."""

    def ships(groups: Groups, clicks: np.ndarray) -> bool:
        return decide("clicks", "0", looks_at(groups, clicks)).arm is not None

    layers, dice = [], readers.dice()
    for _ in range(3):
        layers.append(readers.draw(EVEN, layers))
    together = readers.clicks(np.prod([1 + LIFT * each.arms for each in layers], axis=0), dice=dice)
    found = {f"Power: +7%, layer {n} of three": ships(each, together) for n, each in enumerate(layers, 1)}
    return {
        "Power: +7%, alone": ships(layers[0], readers.clicks(1 + LIFT * layers[0].arms, dice=dice))
    } | found


PROGRAMMES = {part.__name__: part for part in (overlap, ramp, drop, holdout, power, stand_ins)}


def shares(part: Callable[[Readers], dict[str, bool]], runs: int) -> dict[str, float]:
    rng = np.random.default_rng(list(PROGRAMMES).index(part.__name__))
    found = [part(Readers(rng)) for _ in range(runs)]
    return {name: float(np.mean([run[name] for run in found])) for name in found[0]}
