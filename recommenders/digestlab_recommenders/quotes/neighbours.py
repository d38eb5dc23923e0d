"""The evidence of the few words and signs that touch the quotation's place."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from digestlab_recommenders.quotes.examples import Conversation, Example, positions
from digestlab_recommenders.quotes.scorer import pick_columns
from digestlab_recommenders.quotes.text import GAP, HAN

_TOKEN = re.compile(rf"[{HAN}]|[^\W{HAN}]+|[^\w\s]")
_REACH = 4
_CHARACTERS_IN_REACH = 200


@dataclass(frozen=True)
class Neighbours:
    """Each run of up to four tokens beside the place adds log(1 + its lift) to the quotations it has touched.

    The lift is the quotation's share of the run's uses, over its share of all. A run gets one use more, so
    that a rare one counts for less.
    """

    quotations: Sequence[str]
    # For each run, pairs of a quotation's position and what it adds to it.
    evidence: dict[str, list[tuple[int, float]]]

    @classmethod
    def fit(cls, examples: Sequence[Example], quotations: Sequence[str]) -> Self:
        labels = positions((example.quotation for example in examples), quotations)
        shares = np.bincount(labels) / len(labels)
        runs = [_runs(example.turns[-1]) for example in examples]
        uses = Counter(run for own in runs for run in own)
        together = Counter((run, label) for own, label in zip(runs, labels, strict=True) for run in own)
        evidence: dict[str, list[tuple[int, float]]] = {run: [] for run in uses}
        for (run, label), count in together.items():
            evidence[run].append((label, round(float(np.log1p(count / (uses[run] + 1) / shares[label])), 3)))
        return cls(quotations, evidence)

    def score(self, conversations: Sequence[Conversation], quotations: Sequence[str]) -> NDArray[np.float32]:
        scores = np.zeros((len(conversations), len(self.quotations)), np.float32)
        for row, turns in zip(scores, conversations, strict=True):
            for run in _runs(turns[-1]):
                for label, weight in self.evidence.get(run, ()):
                    row[label] += weight
        return pick_columns(scores, positions(quotations, self.quotations))

    def save(self, folder: Path) -> None:
        (folder / "neighbours.json").write_text(json.dumps(self.evidence))

    @classmethod
    def load(cls, folder: Path, quotations: Sequence[str]) -> Self:
        return cls(quotations, json.loads((folder / "neighbours.json").read_bytes()))


def _runs(query: str) -> list[str]:
    left, gap, right = (query if GAP in query else query + GAP).casefold().rpartition(GAP)
    before = _TOKEN.findall(left[-_CHARACTERS_IN_REACH:])[-_REACH:]
    after = _TOKEN.findall(right[:_CHARACTERS_IN_REACH])[:_REACH]
    sides = [
        *([*before[start:], gap] for start in range(len(before))),
        *([gap, *after[: end + 1]] for end in range(len(after))),
        *([[before[-1], gap, after[0]]] if before and after else []),
    ]
    return [" ".join(tokens) for tokens in sides]
