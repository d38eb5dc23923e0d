"""A training run's state in one safetensors file, replaced whole, so that a kill costs little."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from digestlab_recommenders.quotes.examples import Example
from digestlab_recommenders.quotes.neural.network import Network
from digestlab_recommenders.quotes.settings import Settings


@dataclass
class RunState:
    """How far a run has come, and the trained weights of its best epoch."""

    step: int = 0
    seconds: float = 0.0
    valid_maps: list[float] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)


def trained_weights(network: Network) -> dict[str, Tensor]:
    """A copy of the weights that training changes."""
    trained = ((name, value) for name, value in network.named_parameters() if value.requires_grad)
    return {name: value.detach().to("cpu", copy=True) for name, value in trained}


def fingerprint_of(settings: Settings, train: Sequence[Example], valid: Sequence[Example]) -> str:
    """A checkpoint that was written for other examples or settings is not resumed."""
    return hashlib.sha256(repr((settings, list(train), list(valid))).encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str

    def write(self, network: Network, optimiser: torch.optim.Optimizer, state: RunState) -> None:
        groups = {"weights": trained_weights(network), "best": state.best}
        groups |= {str(index): moments for index, moments in optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": value.cpu().contiguous()
            for group, values in groups.items()
            for name, value in values.items()
        }
        progress = json.dumps([state.step, state.seconds, state.valid_maps])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        save_file(tensors, partial, {"fingerprint": self.fingerprint, "progress": progress})
        partial.replace(self.path)

    def restore(self, network: Network, optimiser: torch.optim.Optimizer) -> RunState:
        """Put the network and the optimiser back as they were, if this run was begun before."""
        if not self.path.exists():
            return RunState()
        with safe_open(self.path, "pt") as file:
            metadata = file.metadata()
        if metadata["fingerprint"] != self.fingerprint:
            return RunState()
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in load_file(self.path).items():
            group, _, name = key.partition("/")
            groups[group][name] = value.clone()
        network.load_state_dict(groups["weights"], strict=False)
        moments = {int(group): values for group, values in groups.items() if group.isdigit()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        step, seconds, valid_maps = json.loads(metadata["progress"])
        return RunState(step, seconds, valid_maps, groups["best"])
