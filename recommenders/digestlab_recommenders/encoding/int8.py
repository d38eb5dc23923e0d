"""A transformer with 8-bit weights, run by ONNX Runtime on the CPU. Importing this loads torch."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import torch

from digestlab_recommenders.encoding.batching import pad

_INPUTS = ("input_ids", "attention_mask")


class Int8Transformer(torch.nn.Module):
    """Converting takes a few seconds, each time that a process loads the model."""

    def __init__(self, transformer: torch.nn.Module, pad_id: int, trial: Sequence[Sequence[int]]) -> None:
        super().__init__()
        try:
            import onnxruntime
            from onnxruntime.quantization import quantize_dynamic
        except ImportError as error:
            raise ValueError("int8 needs ONNX Runtime. Install Digestlab with its extra, [int8]") from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each core gets whole batches.
        with tempfile.TemporaryDirectory() as folder:
            whole, quantised = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
            _export(transformer, tuple(map(torch.from_numpy, pad(trial, pad_id))), whole)
            logging.root.addFilter(quiet := logging.Filter("nobody"))  # It advises, on the root logger.
            try:
                # Seven bits, since eight overflow on processors without VNNI.
                quantize_dynamic(whole, quantised, ["MatMul"], per_channel=True, reduce_range=True)
            finally:
                logging.root.removeFilter(quiet)
            self._session = onnxruntime.InferenceSession(quantised, options, ["CPUExecutionProvider"])

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> SimpleNamespace:
        inputs = dict(zip(_INPUTS, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        return SimpleNamespace(last_hidden_state=torch.from_numpy(self._session.run(None, inputs)[0]))


class _States(torch.nn.Module):
    def __init__(self, transformer: torch.nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.transformer(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def _export(transformer: torch.nn.Module, example: tuple[torch.Tensor, ...], path: Path) -> None:
    axes = {name: {0: "texts", 1: "tokens"} for name in (*_INPUTS, "states")}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _States(transformer).eval(),
            example,
            path,
            input_names=list(_INPUTS),
            output_names=["states"],
            dynamic_axes=axes,
            dynamo=False,
        )
