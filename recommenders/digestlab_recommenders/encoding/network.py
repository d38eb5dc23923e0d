"""Running a transformer over token ids. Importing this loads torch."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import MODEL_FOR_TEXT_ENCODING_MAPPING, AutoConfig, AutoModel, AutoModelForTextEncoding
from transformers.utils import logging as transformers_logging

from digestlab_recommenders.encoding.batching import batches_by_length, pad
from digestlab_recommenders.encoding.hardware import best_device, fast_dtype
from digestlab_recommenders.encoding.head import Head
from digestlab_recommenders.encoding.int8 import Int8Transformer

# A CPU is fastest while a batch's activations stay in its cache; a GPU wants to be kept full.
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 32768
MAX_PADDING = 0.1
# A lower precision must keep every vector of a trial this close to float32's. Vectors are promised within
# 0.999, and the worst of a whole corpus strays further than the worst of a trial.
MIN_TRIAL_COSINE = 0.9995
MIN_INT8_COSINE = 0.9

Batch = NDArray[np.intp]
BatchRunner = Callable[[Callable[[Batch], torch.Tensor], list[Batch]], Iterable[torch.Tensor]]


def load_transformer(folder: Path) -> torch.nn.Module:
    """A folder's encoder in float32, without any task head or decoder."""
    # Loading reports every unused head, which an encoder is meant to leave behind.
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    loader = AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel
    transformer, report = loader.from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"its weights lack {missing[0]}")
    return transformer


def embed(
    transformer: torch.nn.Module,
    rows: Sequence[Sequence[int]],
    pad_id: int,
    head: Head,
    run: BatchRunner = map,
) -> torch.Tensor:
    """A unit vector for each row of token ids, in the order given, worked out in batches of like length."""
    device = next(transformer.parameters(), torch.empty(0)).device

    def embed_batch(batch: Batch) -> torch.Tensor:
        ids, mask = (torch.from_numpy(part).to(device) for part in pad([rows[row] for row in batch], pad_id))
        return head(transformer(input_ids=ids, attention_mask=mask).last_hidden_state, mask)

    max_tokens = CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS
    batches = list(batches_by_length([len(row) for row in rows], max_tokens, MAX_PADDING))
    vectors = torch.cat(list(run(embed_batch, batches)))
    return vectors[torch.from_numpy(np.argsort(np.concatenate(batches)))]


class Network:
    """A transformer made ready for inference on the best hardware at hand."""

    def __init__(
        self, folder: Path, pad_id: int, head: Head, trial: Sequence[Sequence[int]], int8: bool
    ) -> None:
        """It computes in bfloat16 where that is fast, unless that moves the vectors of the `trial` rows."""
        device = torch.device("cpu") if int8 else best_device()

        def load() -> torch.nn.Module:
            return load_transformer(folder).to(device).eval().requires_grad_(False)

        self._transformer = load()
        self._pad_id = pad_id
        self._head = head
        self._threads = torch.get_num_threads() if device.type == "cpu" else 1
        if int8:
            exact = self.embed(trial)
            self._transformer = Int8Transformer(self._transformer, pad_id, trial[1:3])
            if not (cosine := np.sum(exact * self.embed(trial), axis=1).min()) >= MIN_INT8_COSINE:
                raise ValueError(f"int8 moves its vectors too far, to a cosine of {cosine:.2f}")
        elif (dtype := fast_dtype(device)) != torch.float32:
            exact = self.embed(trial)
            self._transformer.to(dtype)
            if not np.sum(exact * self.embed(trial), axis=1).min() >= MIN_TRIAL_COSINE:
                self._transformer = load()

    def embed(self, rows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A unit vector for each row of token ids."""
        run = self._side_by_side if self._threads > 1 else map
        return embed(self._transformer, rows, self._pad_id, self._head, run).cpu().numpy()

    def _side_by_side(
        self, work: Callable[[Batch], torch.Tensor], batches: list[Batch]
    ) -> list[torch.Tensor]:
        """Give each core whole batches.

        Cores that share a batch wait for each other after every operation, which on a busy machine takes
        longer than the operation itself.
        """
        workers = min(self._threads, len(batches))
        share = (self._threads // workers,)
        try:
            with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=share) as executor:
                return list(executor.map(work, batches))
        finally:
            # A worker's setting is also the one that every later thread starts with.
            torch.set_num_threads(self._threads)
