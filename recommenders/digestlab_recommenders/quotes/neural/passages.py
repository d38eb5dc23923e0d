"""A conversation as one passage for a BERT-like encoder, with its mask token where the quotation goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from digestlab_recommenders.quotes.neural.tokens import SpecialTokens, Turn


@dataclass(frozen=True)
class Passage:
    """Token ids, with the positions of the gap and of the query's start."""

    ids: list[int]
    gap: int
    query: int

    @classmethod
    def of(cls, turns: Sequence[Turn], special: SpecialTokens, limit: int) -> Self:
        """The gap and the `limit` tokens nearest it, between the encoder's start and end tokens."""
        ids: list[int] = []
        gap, query = None, 0
        for turn in turns:
            query = len(ids)
            gap = gap if turn.gap is None else query + turn.gap
            ids += [*turn.ids, special.end]
        ids.pop()
        if gap is None:
            gap = len(ids)
            ids.append(special.gap)
        kept = Turn(ids, [], gap).cut(limit + 1)
        query = min(max(0, query - gap + kept.place), len(kept.ids))
        return cls([special.start, *kept.ids, special.end], 1 + kept.place, 1 + query)


def pooled(states: Tensor, present: Tensor, passages: Sequence[Passage]) -> Tensor:
    """Side by side: the gap's state, the query's mean state and the passage's."""
    gaps, queries = torch.tensor([(p.gap, p.query) for p in passages], device=states.device).T[..., None]
    places = torch.arange(states.shape[1], device=states.device)
    parts = places == gaps, present & (places >= queries), present
    return torch.cat([mean_state(states, where) for where in parts], dim=1)


def mean_state(states: Tensor, where: Tensor) -> Tensor:
    return (states * where[..., None]).sum(dim=1) / where.sum(dim=1, keepdim=True)
