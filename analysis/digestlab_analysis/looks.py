"""Looks at a running experiment: one after each send, on everything measured so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from digestlab_analysis.aggregates import Floats, Groups
from digestlab_analysis.boundaries import Boundary, Design, next_boundary
from digestlab_analysis.comparisons import Effect, adjusted_effects, secondary_effects
from digestlab_analysis.estimates import fit
from digestlab_analysis.metrics import Metric


@dataclass(frozen=True)
class Look:
    """The primary metric's effects after `number` sends, and the boundary that they were held to."""

    number: int
    boundary: Boundary
    effects: tuple[Effect, ...]


def cumulate(
    name: str, events: ArrayLike, trials: ArrayLike, is_rate: bool = True
) -> tuple[dict[str, Floats], list[Metric]]:
    """From users × sends arrays, each user's running totals as columns, and the rate that each look reads.

    For a test that can't be won by driving people away, `trials` is 1 for every send since the user entered,
    whether or not their email was delivered.
    """
    running_events, running_trials = (
        np.cumsum(part, axis=1, dtype=np.float64).T for part in (events, trials)
    )
    columns: dict[str, Floats] = {}
    metrics = []
    for look, (numerator, denominator) in enumerate(zip(running_events, running_trials, strict=True), 1):
        top, bottom = f"{name} events {look}", f"{name} trials {look}"
        columns |= {top: numerator, bottom: denominator}
        metrics.append(Metric(name, top, bottom, is_rate))
    return columns, metrics


def take_looks(
    groups: Groups, metrics: Sequence[Metric], design: Design, covariates: Sequence[str] = ()
) -> list[Look]:
    """One look for each of `metrics`, as `cumulate` gives them."""
    fits = [fit(groups, metric, covariates) for metric in metrics]
    boundaries: list[Boundary] = []
    for index, fitted in enumerate(fits):
        correlation = fitted.correlation(fits[index - 1]) if index else 0.0
        boundaries.append(next_boundary(design, boundaries, correlation))
    return [
        Look(number, boundary, adjusted_effects(fitted, design, boundary.z))
        for number, (fitted, boundary) in enumerate(zip(fits, boundaries, strict=True), 1)
    ]


def take_look(
    groups: Groups,
    metrics: Sequence[Metric],
    design: Design,
    covariates: Sequence[str] = (),
    boundaries: Sequence[Boundary] = (),
) -> Look:
    """The look at the last of `metrics`. The groups need the columns of only the last two.

    `boundaries` are those of the looks already taken. If this look is among them, its boundary stands.
    """
    number, fitted = len(metrics), fit(groups, metrics[-1], covariates)
    if number <= len(boundaries):
        boundary = boundaries[number - 1]
    else:
        correlation = fitted.correlation(fit(groups, metrics[-2], covariates)) if number > 1 else 0.0
        boundary = next_boundary(design, boundaries, correlation)
    return Look(number, boundary, adjusted_effects(fitted, design, boundary.z))


def take_secondary_look(
    groups: Groups, metric: Metric, design: Design, covariates: Sequence[str] = (), *, number: int, among: int
) -> tuple[Effect, ...]:
    """The effects at look `number` on a metric that is one `among` that many secondary ones."""
    return secondary_effects(fit(groups, metric, covariates), design, among, number)
