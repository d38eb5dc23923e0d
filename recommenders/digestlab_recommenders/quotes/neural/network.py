"""What training and scoring ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence

from digestlab_recommenders.encoding.batching import batches_by_length
from digestlab_recommenders.quotes.examples import Conversation, Example
from digestlab_recommenders.quotes.neural.tokens import Tokens, Turn
from digestlab_recommenders.quotes.scorer import QueryAttention
from digestlab_recommenders.quotes.settings import NeuralSettings

Context = Sequence[Turn]
"""A tokenised conversation."""

_GROUP_TOKENS = 4096
_MAX_PADDING = 0.3


class Network(nn.Module, ABC):
    def __init__(self, settings: NeuralSettings, quotations: Sequence[str], tokens: Tokens) -> None:
        super().__init__()
        self.settings = settings
        self.quotations = quotations
        self.tokens = tokens

    @classmethod
    @abstractmethod
    def untrained(cls, settings: Any, quotations: Sequence[str], examples: Sequence[Example]) -> Self:
        """The network as training starts, with whatever it takes from a pretrained encoder."""

    @classmethod
    @abstractmethod
    def blank(cls, settings: Any, quotations: Sequence[str], folder: Path) -> Self:
        """The shape of the network saved in a folder, ready for its weights."""

    def save_shape(self, folder: Path) -> None:
        """Write what `blank` reads."""
        self.tokens.save(folder)

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer: ...

    @abstractmethod
    def loss(self, contexts: Sequence[Context], labels: Tensor) -> Tensor:
        """The mean loss of a batch. Labels, on the CPU, are positions in `quotations`."""

    @abstractmethod
    def quotation_vectors(self, quotations: Sequence[str]) -> Tensor:
        """A row a quotation, for `logits`. These depend on no conversation, so they are computed once."""

    @abstractmethod
    def logits(self, contexts: Sequence[Context], vectors: Tensor) -> Tensor:
        """A row a context, and a column for each row of `vectors`.

        Unless its kind `ranks_new_quotations`, the vectors must be those of its own quotations, in order.
        """

    def attend(self, contexts: Sequence[Context], vector: Tensor) -> list[QueryAttention]:
        """For contexts of one turn: their affinity to a quotation's vector, and their word attention."""
        raise NotImplementedError("Only networks whose settings are `interpretable` attend.")

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def read(self, conversations: Sequence[Conversation]) -> Sequence[Context]:
        return self.tokens.conversations(conversations, self.settings.max_turns, self.turn_limit)

    @property
    def turn_limit(self) -> int:
        return self.settings.max_tokens

    def length(self, context: Context) -> int:
        """The tokens that a context costs, to batch it with others like it."""
        return sum(len(turn.ids) + 2 for turn in context)

    def encode_by_length(self, turns: Sequence[Turn], encode: Callable[[Sequence[Turn]], Tensor]) -> Tensor:
        """A vector a turn. A CPU pays for padding, so it takes turns of like length together."""
        if self.device.type != "cpu":
            return encode(turns)
        groups = list(batches_by_length([len(turn.ids) + 2 for turn in turns], _GROUP_TOKENS, _MAX_PADDING))
        vectors = torch.cat([encode([turns[row] for row in group]) for group in groups])
        return vectors[torch.from_numpy(np.argsort(np.concatenate(groups)))]

    def pad_turns(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Like `Tokens.pad`, with word dropout in training."""
        ids, present = self.tokens.pad(rows, self.device)
        return self.tokens.drop_words(ids, self.settings.word_dropout) if self.training else ids, present

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels, label_smoothing=self.settings.label_smoothing)


def summarise_turns(recurrent: nn.GRU | nn.LSTM, turns: Tensor, contexts: Sequence[Context]) -> Tensor:
    """Each conversation's final states in both directions, side by side (equation 2)."""
    packed = pack_sequence(list(turns.float().split([len(c) for c in contexts])), enforce_sorted=False)
    with torch.autocast(turns.device.type, enabled=False):
        _, state = recurrent(packed)
    forward, backward = state[0] if isinstance(recurrent, nn.LSTM) else state
    return torch.cat([forward, backward], dim=1)


def mapping_loss(mapped: Tensor, quotations: Tensor) -> Tensor:
    """The squared distance from each mapped query to its quotation (equation 7)."""
    return (mapped - quotations).square().sum(dim=1).mean()
