"""Turns as token ids, with the quotation's place marked."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import torch
from tokenizers import Tokenizer
from torch import Tensor

from digestlab_recommenders.encoding.batching import pad
from digestlab_recommenders.quotes.text import GAP

# No token is this long, so cutting a huge turn before tokenising it changes nothing that is kept.
_CHARACTERS_A_TOKEN = 30


@dataclass(frozen=True)
class SpecialTokens:
    start: int
    end: int
    gap: int
    unknown: int
    padding: int


@dataclass(frozen=True)
class Turn:
    """Token ids, each one's characters in the text, and which of them is the gap, if one is."""

    ids: list[int]
    spans: list[tuple[int, int]]
    gap: int | None

    @property
    def place(self) -> int:
        """Where the quotation goes: in the gap, or else after the last token."""
        return len(self.ids) if self.gap is None else self.gap

    def cut(self, limit: int) -> "Turn":
        """The `limit` tokens nearest the quotation's place."""
        start = max(0, min(self.place - limit // 2, len(self.ids) - limit))
        kept = slice(start, start + limit)
        return Turn(self.ids[kept], self.spans[kept], None if self.gap is None else self.gap - start)


class Tokens:
    def __init__(self, tokenizer: Tokenizer, special: SpecialTokens) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # Someone who types "[SEP]" has typed text.
        self.tokenizer = tokenizer
        self.special = special

    def turns(self, texts: Sequence[str], limit: int) -> list[Turn]:
        """Tokenise, keeping `limit` tokens of each text. Of several gaps, the last counts."""
        reach = limit * _CHARACTERS_A_TOKEN
        places = [text.rfind(GAP) if GAP in text else len(text) for text in texts]
        sides = []
        for text, place in zip(texts, places, strict=True):
            sides += [text[max(0, place - reach) : place].rstrip(), text[place + len(GAP) :][:reach]]
        encoded = self.tokenizer.encode_batch(sides, add_special_tokens=False)
        turns = []
        for text, place, before, after in zip(texts, places, encoded[::2], encoded[1::2], strict=True):
            ids, spans, gap = before.ids, _shift(before.offsets, max(0, place - reach)), None
            if place < len(text):
                gap = len(ids)
                ids += [self.special.gap, *after.ids]
                spans += [(place, place + len(GAP)), *_shift(after.offsets, place + len(GAP))]
            turns.append(Turn(ids, spans, gap).cut(limit))
        return turns

    def conversations(self, texts: Sequence[Sequence[str]], max_turns: int, limit: int) -> list[list[Turn]]:
        kept = [turns[-max_turns:] for turns in texts]
        turns = iter(self.turns([text for each in kept for text in each], limit))
        return [list(islice(turns, len(each))) for each in kept]

    def framed(self, turns: Sequence[Turn]) -> list[list[int]]:
        """Each turn's ids between the encoder's start and end tokens."""
        return [[self.special.start, *turn.ids, self.special.end] for turn in turns]

    def pad(self, rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
        """The rows as one matrix of ids, and which of its cells hold a token."""
        ids, present = pad(rows, self.special.padding)
        return torch.from_numpy(ids).to(device), torch.from_numpy(present).to(device)

    def drop_words(self, ids: Tensor, share: float) -> Tensor:
        """Hide a random share of the words, so that training can't lean on any one of them."""
        dropped = torch.rand(ids.shape, device=ids.device) < share
        for special in asdict(self.special).values():
            dropped &= ids != special
        return ids.masked_fill(dropped, self.special.unknown)

    def save(self, folder: Path) -> None:
        self.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        (folder / "special_tokens.json").write_text(json.dumps(asdict(self.special)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        special = SpecialTokens(**json.loads((folder / "special_tokens.json").read_text()))
        return cls(Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8")), special)


def _shift(spans: Sequence[tuple[int, int]], by: int) -> list[tuple[int, int]]:
    return [(start + by, end + by) for start, end in spans]
