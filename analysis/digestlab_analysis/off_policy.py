"""What a recommender that was never mailed would have earned, from emails with one random item each.

Both estimates take a click to be an item's appeal to the user times the attention that its place gets.
The random places measure that attention. Intervals resample whole users.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from digestlab_analysis.aggregates import Floats

Integers = NDArray[np.int64]

FEWEST_CLICKS = 30
FEWEST_MATCHES = 200
RESAMPLES = 400
# A document's click rate is pulled towards that of all, as if by this many more showings.
_PRIOR_SHOWINGS = 50


@dataclass(frozen=True)
class ExplorationLog:
    """A row for each email. Users and documents are numbered from 0."""

    users: Integers
    documents: Integers  # The random one.
    probabilities: Floats  # With which it was drawn.
    places: Integers  # From 0, and uniform over the email's `lengths`.
    lengths: Integers
    clicked: NDArray[np.bool_]


@dataclass(frozen=True)
class ClickEstimate:
    """Clicks per item. `matches` are the emails whose random item the recommender would have sent too."""

    matches: int
    clicks: int
    inverse_propensity: float | None = None
    inverse_propensity_ci: tuple[float, float] | None = None
    doubly_robust: float | None = None
    doubly_robust_ci: tuple[float, float] | None = None
    unavailable: str | None = None


def estimate_clicks(log: ExplorationLog, lists: Integers, seed: int = 0) -> ClickEstimate:
    """`lists` has what the recommender would have put in each email, best first. A short one ends in -1."""
    is_match = lists == log.documents[:, None]
    matched = np.flatnonzero(is_match.any(axis=1))
    clicks, inverse = int(log.clicked[matched].sum()), 1 / log.probabilities[matched]
    effective = inverse.sum() ** 2 / (inverse**2).sum() if len(matched) else 0
    if clicks < FEWEST_CLICKS or effective < FEWEST_MATCHES:
        thin = (
            f"Too thin: it would have sent {len(matched):,} of the random items, with {clicks:,} clicks. "
            f"It takes {FEWEST_MATCHES} of like weight, with {FEWEST_CLICKS} clicks."
        )
        return ClickEstimate(len(matched), clicks, unavailable=thin)

    ranks, width = is_match[matched].argmax(axis=1), max(lists.shape[1], log.lengths.max())
    expected, shown = _expected_clicks(log, lists, matched), (lists >= 0).astype(np.float64)
    longest = log.lengths == np.bincount(log.lengths).argmax()

    def estimates(weights: Floats) -> tuple[float, float]:
        attention = _attention(log.places[longest], log.clicked[longest], weights[longest], width)
        average = np.cumsum(attention) / np.arange(1, width + 1)
        own, gain = weights[matched] * inverse, attention[ranks] / average[log.lengths[matched] - 1]
        surprise = log.clicked[matched] - expected[matched, ranks]
        modelled = weights @ expected @ attention[: lists.shape[1]] / average[log.lengths[longest][0] - 1]
        return (
            float(own @ (log.clicked[matched] * gain) / own.sum()),
            float(modelled / (weights @ shown).sum() + own @ (surprise * gain) / own.sum()),
        )

    rng, users = np.random.default_rng(seed), log.users.max() + 1
    resampled = np.array([estimates(rng.exponential(size=users)[log.users]) for _ in range(RESAMPLES)])
    values = estimates(np.ones(len(log.users)))
    # On the log scale, since few clicks make the estimates skewed. The resamples give the spread.
    spreads = np.exp(1.96 * resampled.std(axis=0) / np.maximum(values, 1e-12))
    first, second = (
        (value / spread, value * spread) for value, spread in zip(values, spreads.tolist(), strict=True)
    )
    return ClickEstimate(len(matched), clicks, values[0], first, values[1], second)


def _attention(places: Integers, clicked: NDArray[np.bool_], weights: Floats, width: int) -> Floats:
    """The click rate of a random item at each place. Places past the longest email are like its last."""
    showings = np.bincount(places, weights)
    overall = weights @ clicked / weights.sum()
    rates = (np.bincount(places, weights * clicked) + overall + 1e-9) / (showings + 1)
    return rates[np.minimum(np.arange(width), len(rates) - 1)]


def _expected_clicks(log: ExplorationLog, lists: Integers, matched: Integers) -> Floats:
    """For each item of the lists, from its document's clicks among the other half of the users."""
    size, expected = max(lists.max(), log.documents.max()) + 1, np.zeros(lists.shape)
    for half in (0, 1):
        other = log.users % 2 != half
        overall = log.clicked[other].sum() / max(other.sum(), 1)
        clicks, showings = (
            np.bincount(log.documents[other], each, size) for each in (log.clicked[other], None)
        )
        rates = (clicks + _PRIOR_SHOWINGS * overall) / (showings + _PRIOR_SHOWINGS)
        # A recommender's own items do better than their documents do with everyone.
        theirs = matched[other[matched]]
        fit = log.clicked[theirs].sum() / max(rates[log.documents[theirs]].sum(), 1e-12)
        expected[~other] = np.where(lists[~other] >= 0, fit * rates[lists[~other]], 0)
    return expected
