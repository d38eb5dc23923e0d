"""A masked language model's guess at the gap, read by a linear discriminant. The encoder is not trained."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from torch import Tensor

from digestlab_recommenders.arrays import Floats, slices
from digestlab_recommenders.encoding.batching import batches_by_length
from digestlab_recommenders.encoding.hardware import best_device, device_name, fast_dtype
from digestlab_recommenders.encoding.network import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, load_transformer
from digestlab_recommenders.quotes.discriminant import Discriminant, Moments
from digestlab_recommenders.quotes.examples import Conversation, Example, positions
from digestlab_recommenders.quotes.neural.checkpoint import fingerprint_of
from digestlab_recommenders.quotes.neural.encoders import load_encoder, token_limit
from digestlab_recommenders.quotes.neural.passages import Passage, mean_state, pooled
from digestlab_recommenders.quotes.neural.tokens import Tokens
from digestlab_recommenders.quotes.progress import OnProgress, Progress, TrainingRun
from digestlab_recommenders.quotes.scorer import QueryAttention
from digestlab_recommenders.quotes.settings import ClozeSettings

_EXAMPLES_A_STEP = 1024
# The last layer alone is bent on guessing one token, and a quotation has several.
_LAYERS = 3


class _Reader:
    def __init__(self, settings: ClozeSettings, tokens: Tokens, encoder: Any) -> None:
        self.tokens, self.device = tokens, best_device()
        self.encoder = encoder.to(self.device, fast_dtype(self.device)).eval()
        self.limit, self._max_turns = token_limit(encoder, settings.max_tokens), settings.max_turns
        self.size = 3 * encoder.config.hidden_size
        # The validation examples' states, which training goes on to score twice more.
        self.kept: dict[tuple[str, ...], Floats] = {}

    def contexts(self, conversations: Sequence[Conversation]) -> Floats:
        if conversations and all(tuple(turns) in self.kept for turns in conversations):
            return np.stack([self.kept[tuple(turns)] for turns in conversations])
        read = self.tokens.conversations(conversations, self._max_turns, self.limit)
        passages = [Passage.of(turns, self.tokens.special, self.limit) for turns in read]
        found = np.empty((len(passages), self.size), np.float32)
        for rows, states, present in self.run([passage.ids for passage in passages]):
            found[rows] = pooled(states, present, [passages[row] for row in rows]).cpu().numpy()
        return found

    def quotations(self, texts: Sequence[str]) -> Floats:
        found = np.empty((len(texts), self.encoder.config.hidden_size), np.float32)
        for rows, states, present in self.run(self.tokens.framed(self.tokens.turns(texts, self.limit))):
            found[rows] = mean_state(states, present).cpu().numpy()
        return found

    @torch.no_grad()
    def run(self, ids: Sequence[list[int]]) -> Iterator[tuple[NDArray[np.intp], Tensor, Tensor]]:
        """Batches of like length: their rows, the tokens' states, and which cells hold a token."""
        budget = CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS
        for rows in batches_by_length([len(each) for each in ids], budget):
            padded, present = self.tokens.pad([ids[row] for row in rows], self.device)
            output = self.encoder(input_ids=padded, attention_mask=present, output_hidden_states=True)
            yield rows, torch.stack(output.hidden_states[1:][-_LAYERS:]).float().mean(dim=0), present


class ClozeScorer:
    def __init__(self, reader: _Reader, discriminant: Discriminant, quotations: Sequence[str]) -> None:
        self._reader, self._discriminant, self._quotations = reader, discriminant, quotations
        self._vectors: dict[str, Floats] = {}

    @classmethod
    def load(cls, folder: Path, settings: ClozeSettings, quotations: Sequence[str]) -> Self:
        reader = _Reader(settings, Tokens.load(folder), load_transformer(folder))
        return cls(reader, Discriminant(**load_file(folder / "discriminant.safetensors")), quotations)

    def save(self, folder: Path) -> None:
        self._reader.tokens.save(folder)
        self._reader.encoder.save_pretrained(folder)
        save_file(vars(self._discriminant), folder / "discriminant.safetensors")

    def score(self, conversations: Sequence[Conversation], quotations: Sequence[str]) -> Floats:
        mapped = self._discriminant.mapped(self._reader.contexts(conversations))
        return mapped @ self._quotation_vectors(quotations).T

    def attend(self, queries: Sequence[str], quotation: str) -> list[QueryAttention]:
        """The score is linear in the mean states, so a token weighs what it adds above the average."""
        reader, found = self._reader, dict[int, QueryAttention]()
        turns = reader.tokens.turns(queries, reader.limit)
        passages = [Passage.of([turn], reader.tokens.special, reader.limit) for turn in turns]
        (vector,) = self._quotation_vectors([quotation])
        for_means = (self._discriminant.transformation @ vector).reshape(3, -1)[1:].sum(axis=0)
        for rows, states, present in reader.run([passage.ids for passage in passages]):
            contexts = pooled(states, present, [passages[row] for row in rows]).cpu().numpy()
            affinities = (self._discriminant.mapped(contexts) @ vector).tolist()
            for row, affinity, adds in zip(rows, affinities, states.cpu().numpy() @ for_means, strict=True):
                own = adds[1 : 1 + len(turns[row].ids)]
                weights = np.maximum(own - own.sum() / max(len(own), 1), 0)
                found[row] = QueryAttention(affinity, turns[row].spans, weights.tolist())
        return [found[row] for row in range(len(queries))]

    def _quotation_vectors(self, quotations: Sequence[str]) -> Floats:
        if missing := [text for text in quotations if text not in self._vectors]:
            at = dict(zip(missing, positions(missing, self._quotations), strict=True))
            self._vectors |= {text: self._discriminant.known[at[text]] for text in at if at[text] >= 0}
            new = [text for text in at if at[text] < 0]
            placed = self._discriminant.placed(self._reader.quotations(new))
            self._vectors.update(zip(new, placed, strict=True))
        return np.stack([self._vectors[text] for text in quotations])


def fit(
    settings: ClozeSettings,
    quotations: Sequence[str],
    train: Sequence[Example],
    valid: Sequence[Example],
    checkpoint: Path | None,
    on_progress: OnProgress | None,
) -> tuple[ClozeScorer, TrainingRun]:
    """One pass over the examples. The sums so far are the checkpoint."""
    assert settings.encoder
    reader = _Reader(settings, *load_encoder(settings.encoder))
    fingerprint = fingerprint_of(settings, train, valid)
    restored = _restored(checkpoint, fingerprint)
    moments, seconds = restored or (Moments.empty(len(quotations), reader.size), 0.0)
    started = time.monotonic() - seconds
    labels = np.array(positions((example.quotation for example in train), quotations))
    blocks = list(slices(len(train), _EXAMPLES_A_STEP))
    for step, rows in enumerate(blocks, 1):
        if rows.start < moments.counts.sum():
            continue
        moments.add(reader.contexts([example.turns for example in train[rows]]), labels[rows])
        if checkpoint:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            metadata = {"fingerprint": fingerprint, "seconds": str(time.monotonic() - started)}
            save_file(vars(moments), partial := checkpoint.with_suffix(".partial"), metadata)
            partial.replace(checkpoint)
        if on_progress:
            on_progress(Progress(1, step, len(blocks), 0.0, ()))
    right = np.array(positions((example.quotation for example in valid), quotations))
    states = reader.contexts([example.turns for example in valid])
    reader.kept = {tuple(example.turns): row for example, row in zip(valid, states, strict=True)}
    texts = reader.quotations(quotations)
    discriminant = Discriminant.fit(moments, texts, states[right >= 0], right[right >= 0])
    run = TrainingRun(len(train), time.monotonic() - started, device_name(reader.device))
    return ClozeScorer(reader, discriminant, quotations), run


def _restored(checkpoint: Path | None, fingerprint: str) -> tuple[Moments, float] | None:
    if not checkpoint or not checkpoint.exists():
        return None
    with safe_open(checkpoint, "np") as file:
        metadata = file.metadata()
    if metadata["fingerprint"] != fingerprint:
        return None
    return Moments(**load_file(checkpoint)), float(metadata["seconds"])
