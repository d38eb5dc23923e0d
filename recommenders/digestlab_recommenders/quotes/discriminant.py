"""Linear discriminant analysis: the map M from a context's states to its quotation, solved in closed form.

M whitens the states by their covariance within a quotation, which all quotations are taken to share. A
quotation's vector is then the direction of its contexts' mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from digestlab_recommenders.arrays import Floats
from digestlab_recommenders.quotes.metrics import ranks_of

# Added to the variances, which are at most 1. Few examples need more.
_SHRINKAGES = (0.125, 0.5, 2, 8, 32)
_SCALES = 2.0 ** np.arange(-2, 5, 0.25)
_RIDGE = 2
_LEAST_SPREAD = 1e-6


@dataclass
class Moments:
    """All that the fit needs of the examples, in memory that doesn't grow with their number."""

    counts: NDArray[np.float64]
    sums: NDArray[np.float64]
    products: NDArray[np.float64]

    @classmethod
    def empty(cls, quotations: int, size: int) -> Self:
        return cls(np.zeros(quotations), np.zeros((quotations, size)), np.zeros((size, size)))

    def add(self, states: Floats, labels: NDArray[np.intp]) -> None:
        exact = states.astype(np.float64)
        np.add.at(self.counts, labels, 1)
        np.add.at(self.sums, labels, exact)
        self.products += exact.T @ exact


@dataclass(frozen=True)
class Discriminant:
    centre: Floats
    transformation: Floats
    # A unit vector for each training quotation.
    known: Floats
    # A ridge regression of those vectors on their texts' states, which places a new quotation.
    text_centre: Floats
    from_text: Floats

    @classmethod
    def fit(cls, moments: Moments, texts: Floats, valid: Floats, right: NDArray[np.intp]) -> Self:
        """The shrinkage has the best MAP on the `valid` states, and the scale their best likelihood."""
        counts, total = moments.counts[:, None], moments.counts.sum()
        centre, means = moments.sums.sum(axis=0) / total, moments.sums / counts
        spread = np.sqrt(np.maximum(np.diag(moments.products) / total - centre**2, _LEAST_SPREAD))
        within = (moments.products - means.T @ moments.sums) / total / np.outer(spread, spread)
        variances, axes = np.linalg.eigh(within)
        axes /= spread[:, None]
        turned_means, turned_valid = (means - centre) @ axes, (valid - centre) @ axes

        def scores(weights: NDArray[np.float64]) -> Floats:
            return (turned_valid * weights @ _unit(turned_means * weights).T).astype(np.float32)

        weights = max(
            (np.sqrt((1 + shrinkage) / (variances + shrinkage)) for shrinkage in reversed(_SHRINKAGES)),
            key=lambda each: np.sum(1 / ranks_of(scores(each), right)),
        )
        best, rows = scores(weights), np.arange(len(right))
        scale = max(_SCALES, key=lambda each: log_softmax(each * best, axis=1)[rows, right].sum())
        known = _unit(turned_means * weights)
        parts = centre, axes * weights * scale, known, texts.mean(axis=0), _regression(texts, known)
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def mapped(self, states: Floats) -> Floats:
        return (states - self.centre) @ self.transformation

    def placed(self, texts: Floats) -> Floats:
        """Vectors for quotations that training never met."""
        return _unit((texts - self.text_centre) @ self.from_text).astype(np.float32)


def _regression(texts: Floats, vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    spread = np.sqrt(np.maximum(texts.var(axis=0), _LEAST_SPREAD) * texts.shape[1])
    standard = (texts - texts.mean(axis=0)) / spread
    penalised = standard.T @ standard + _RIDGE * np.eye(texts.shape[1])
    return np.linalg.solve(penalised, standard.T @ vectors) / spread[:, None]


def _unit(rows: NDArray[np.floating]) -> NDArray[np.floating]:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
