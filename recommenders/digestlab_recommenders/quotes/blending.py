"""A network's scores, joined by the evidence of the very words that led to each quotation in training."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from digestlab_recommenders.quotes.baselines import TfidfCentroid
from digestlab_recommenders.quotes.examples import Conversation, Example, positions
from digestlab_recommenders.quotes.metrics import ranks_of
from digestlab_recommenders.quotes.neighbours import Neighbours
from digestlab_recommenders.quotes.ranking import score_blocks
from digestlab_recommenders.quotes.scorer import AttentiveScorer, QueryAttention, pick_columns

# For the centroid's cosine, and for the neighbours' sum of logarithms.
_WEIGHTS = (0, 2, 4, 8, 16, 32, 64, 128, 256), (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_MOST_SCORES_FITTED_ON = 20_000_000


@dataclass(frozen=True)
class Blend:
    """An encoder misses the names that a TF-IDF centroid remembers, and the set phrases of `Neighbours`."""

    network: AttentiveScorer
    centroid: TfidfCentroid
    weight: float
    neighbours: Neighbours | None = None
    neighbours_weight: float = 0

    @classmethod
    def fit(
        cls,
        network: AttentiveScorer,
        centroid: TfidfCentroid,
        valid: Sequence[Example],
        neighbours: Neighbours | None = None,
    ) -> Self:
        """Each weight in turn, twice, becomes the one with the best validation MAP: the least of equals."""
        known = centroid.quotations
        right = np.array(positions((example.quotation for example in valid), known))
        usable = np.flatnonzero(right >= 0)
        if not len(usable := usable[:: len(usable) * len(known) // _MOST_SCORES_FITTED_ON + 1]):
            return cls(network, centroid, 0)
        conversations, right = [valid[row].turns for row in usable.tolist()], right[usable]
        scores, *evidence = (
            np.concatenate([block for _, block in score_blocks(scorer, conversations, known)])
            for scorer in (network, centroid, neighbours)
            if scorer
        )
        weights = [0.0, 0.0]
        for turn in islice(cycle(range(len(evidence))), 4):
            weights[turn] = 0
            rest = scores + sum(weight * each for weight, each in zip(weights, evidence, strict=False))
            totals = [np.sum(1 / ranks_of(rest + tried * evidence[turn], right)) for tried in _WEIGHTS[turn]]
            weights[turn] = _WEIGHTS[turn][np.argmax(totals)]
        return cls(network, centroid, weights[0], neighbours if weights[1] else None, weights[1])

    def score(self, conversations: Sequence[Conversation], quotations: Sequence[str]) -> NDArray[np.float32]:
        """A new quotation has no evidence, and gets the mean of those that do."""
        known = self.centroid.quotations
        evidence = np.float32(self.weight) * self.centroid.score(conversations, known)
        if self.neighbours:
            evidence += self.neighbours_weight * self.neighbours.score(conversations, known)
        leads = pick_columns(evidence - evidence.mean(axis=1, keepdims=True), positions(quotations, known), 0)
        return self.network.score(conversations, quotations) + leads

    def attend(self, queries: Sequence[str], quotation: str) -> list[QueryAttention]:
        return self.network.attend(queries, quotation)

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        self.centroid.save(folder)
        if self.neighbours:
            self.neighbours.save(folder)
        weights = {"weight": self.weight, "neighbours": self.neighbours_weight}
        (folder / "blend.json").write_text(json.dumps(weights))

    @classmethod
    def load(cls, folder: Path, network: AttentiveScorer, quotations: Sequence[str]) -> Self:
        weights = json.loads((folder / "blend.json").read_bytes())
        blend = network, TfidfCentroid.load(folder, quotations), weights["weight"]
        if not weights.get("neighbours"):
            return cls(*blend)
        return cls(*blend, Neighbours.load(folder, quotations), weights["neighbours"])
