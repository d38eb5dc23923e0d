"""From a text's token states to its one unit vector. Importing this loads torch."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import linear, normalize

from digestlab_recommenders.encoding.pipeline import Pipeline


class Head:
    def __init__(self, pipeline: Pipeline, skipped: int = 0) -> None:
        """The first `skipped` tokens are a prefix that the model leaves out of its pooling."""
        self._modes, self._skipped = pipeline.modes, skipped
        self._layers = [_Dense(folder) if folder else normalize for folder in pipeline.layers]

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        weights = mask.unsqueeze(-1).float()
        if self._skipped:
            weights = weights * (torch.arange(mask.shape[1], device=mask.device) >= self._skipped)[:, None]
        vectors = torch.cat([_pool(mode, states.float(), weights) for mode in self._modes], dim=1)
        for layer in self._layers:
            vectors = layer(vectors)
        return normalize(vectors)


class _Dense:
    def __init__(self, folder: Path) -> None:
        safe = folder / "model.safetensors"
        tensors = (
            load_file(safe)
            if safe.is_file()
            else torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
        )
        self._parameters = [
            tensors[name].float() for name in ("linear.weight", "linear.bias") if name in tensors
        ]
        activation = json.loads((folder / "config.json").read_bytes())["activation_function"]
        self._activation = getattr(torch.nn, activation.rpartition(".")[2])()

    def __call__(self, vectors: Tensor) -> Tensor:
        return self._activation(linear(vectors, *(each.to(vectors.device) for each in self._parameters)))


def _pool(mode: str, states: Tensor, weights: Tensor) -> Tensor:
    places = torch.arange(1, states.shape[1] + 1, device=states.device)[:, None]
    match mode:
        case "cls":
            return states[:, 0]
        case "max":
            return states.masked_fill(weights == 0, -torch.inf).amax(dim=1)
        case "lasttoken":
            return states.take_along_dim((weights * places).argmax(dim=1, keepdim=True), dim=1)[:, 0]
        case "weightedmean":
            weights = weights * places
    total = weights.sum(dim=1).clamp(min=1e-9)
    return (states * weights).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)
