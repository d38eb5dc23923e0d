"""Contrastive training: the two texts of a pair are drawn together, away from the rest of their batch."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from digestlab_recommenders.encoding import Encoder
from digestlab_recommenders.encoding.hardware import best_device
from digestlab_recommenders.encoding.network import embed, load_transformer
from digestlab_recommenders.progress import Progress
from digestlab_recommenders.tuning.examples import Pair
from digestlab_recommenders.tuning.settings import TuningSettings
from digestlab_recommenders.tuning.training import shuffled_batches, train

TEMPERATURE = 0.05


def train_contrastive(
    encoder: Encoder,
    pair_sets: Sequence[Sequence[Pair]],
    settings: TuningSettings,
    progress: Progress,
) -> torch.nn.Module:
    """The encoder's transformer after training on the symmetric InfoNCE loss.

    A batch comes from one set of pairs: in a mixed one, telling a title from a body would be half the task.
    """
    transformer = load_transformer(encoder.folder).to(best_device())
    # The token table is most of a multilingual model, and few of its rows would ever get a gradient.
    transformer.get_input_embeddings().requires_grad_(False)  # type: ignore[operator]
    random = np.random.default_rng(settings.seed)
    sources = [shuffled_batches(pairs, settings.batch_size, random) for pairs in pair_sets]
    sizes = np.array([len(pairs) for pairs in pair_sets])
    tokenizer = encoder.tokenizer

    def next_loss() -> torch.Tensor:
        pairs = next(sources[random.choice(len(sources), p=sizes / sizes.sum())])
        rows = tokenizer.token_ids([text for pair in pairs for text in pair], settings.max_tokens)
        vectors = embed(transformer, rows, tokenizer.pad_id, encoder.head)
        return _info_nce(vectors[0::2] @ vectors[1::2].T, pairs)

    train(transformer, next_loss, settings.steps, settings.learning_rate, partial(progress, "Training"))
    return transformer


def _info_nce(cosines: torch.Tensor, pairs: Sequence[Pair]) -> torch.Tensor:
    # Two pairs that share a text are no counter-examples to each other.
    overlap = torch.tensor([[not set(one).isdisjoint(other) for other in pairs] for one in pairs])
    overlap = overlap.fill_diagonal_(False).to(cosines.device)
    logits = (cosines.float() / TEMPERATURE).masked_fill(overlap, -torch.inf)
    return -(logits.log_softmax(dim=0).diagonal().mean() + logits.log_softmax(dim=1).diagonal().mean()) / 2
