"""The training loop that the three networks share."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from digestlab_recommenders.encoding.hardware import best_device, device_name, mixed_precision
from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.examples import Example, positions
from digestlab_recommenders.quotes.metrics import summarise
from digestlab_recommenders.quotes.neural.checkpoint import (
    Checkpoint,
    RunState,
    fingerprint_of,
    trained_weights,
)
from digestlab_recommenders.quotes.neural.network import Network
from digestlab_recommenders.quotes.neural.scoring import NeuralScorer, network_class
from digestlab_recommenders.quotes.progress import OnProgress, Progress, TrainingRun
from digestlab_recommenders.quotes.ranking import rank_examples
from digestlab_recommenders.quotes.settings import NeuralSettings

_WARM_UP = 0.06
_SECONDS_BETWEEN_CHECKPOINTS = 120
# Examples are sorted by length within pools of this many batches: little padding, and still shuffled.
_BATCHES_A_POOL = 20


def fit(
    settings: NeuralSettings,
    quotations: Sequence[str],
    train: Sequence[Example],
    valid: Sequence[Example],
    checkpoint_path: Path | None,
    on_progress: OnProgress | None,
) -> tuple[NeuralScorer, TrainingRun]:
    """Train until the epochs or the patience run out, and keep the epoch with the best validation MAP."""
    torch.manual_seed(settings.seed)
    network = network_class(settings.kind).untrained(settings, quotations, train).to(best_device())
    checkpoint = (
        Checkpoint(checkpoint_path, fingerprint_of(settings, train, valid)) if checkpoint_path else None
    )
    state = _Trainer(network, train, valid, checkpoint).run(on_progress)
    network.load_state_dict(state.best, strict=False)
    run = TrainingRun(len(train), state.seconds, device_name(network.device), tuple(state.valid_maps))
    return NeuralScorer(network), run


class _Trainer:
    """Every random draw follows from the seed and the step, so a resumed run ends as an unbroken one does."""

    def __init__(
        self,
        network: Network,
        train: Sequence[Example],
        valid: Sequence[Example],
        checkpoint: Checkpoint | None,
    ) -> None:
        self.network = network
        self.settings = network.settings
        self.valid = valid
        self.checkpoint = checkpoint
        self.contexts = network.read([example.turns for example in train])
        self.lengths = np.array([network.length(context) for context in self.contexts])
        self.labels = torch.tensor(positions((example.quotation for example in train), network.quotations))
        self.steps_an_epoch = math.ceil(len(train) / self.settings.batch_size)
        self.steps = self.settings.epochs * self.steps_an_epoch
        self.optimiser = network.optimiser()
        self.peak_rates = [group["lr"] for group in self.optimiser.param_groups]
        self.state = checkpoint.restore(network, self.optimiser) if checkpoint else RunState()
        self.saved_at = time.monotonic()

    def run(self, on_progress: OnProgress | None) -> RunState:
        state = self.state
        while not self._finished():
            epoch = len(state.valid_maps)
            self.network.train()
            for rows in self._batches(epoch)[state.step % self.steps_an_epoch :]:
                loss = self._step(rows)
                if state.step % self.steps_an_epoch == 0:
                    self._validate()
                    self._save()
                elif time.monotonic() - self.saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                if on_progress:
                    on_progress(Progress(epoch + 1, state.step, self.steps, loss, tuple(state.valid_maps)))
        return state

    def _finished(self) -> bool:
        maps = self.state.valid_maps
        since_best = len(maps) - 1 - maps.index(max(maps)) if maps else 0
        return len(maps) == self.settings.epochs or since_best >= self.settings.patience

    def _batches(self, epoch: int) -> list[NDArray[np.intp]]:
        random = np.random.default_rng([self.settings.seed, epoch])
        size = self.settings.batch_size
        order = random.permutation(len(self.lengths))
        pools = np.arange(len(order)) // (size * _BATCHES_A_POOL)
        order = order[np.lexsort((self.lengths[order], pools))]
        return [order[batch * size :][:size] for batch in random.permutation(self.steps_an_epoch)]

    def _step(self, rows: NDArray[np.intp]) -> float:
        self.state.step += 1
        torch.manual_seed(
            int(np.random.SeedSequence([self.settings.seed, self.state.step]).generate_state(1)[0])
        )
        done = self.state.step / (self.steps + 1)
        for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        with mixed_precision(self.network.device):
            loss = self.network.loss([self.contexts[row] for row in rows], self.labels[rows])
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimiser.step()
        if not math.isfinite(value := loss.item()):
            raise QuotationError(f"Training diverged at step {self.state.step}. Lower learning_rate.")
        return value

    def _validate(self) -> None:
        ranks = rank_examples(NeuralScorer(self.network), self.network.quotations, self.valid)
        score = summarise(ranks).map
        if score > max(self.state.valid_maps, default=0):
            self.state.best = trained_weights(self.network)
        self.state.valid_maps.append(score)

    def _save(self) -> None:
        self.state.seconds += time.monotonic() - self.saved_at
        self.saved_at = time.monotonic()
        if self.checkpoint:
            self.checkpoint.write(self.network, self.optimiser, self.state)
