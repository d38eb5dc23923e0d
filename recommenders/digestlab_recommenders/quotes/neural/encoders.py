"""Hugging Face encoders, as a network's starting point."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig, AutoModel, PreTrainedModel

from digestlab_recommenders.encoding import Encoder, EncoderError
from digestlab_recommenders.encoding.network import load_transformer
from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.examples import Example
from digestlab_recommenders.quotes.neural.network import Network
from digestlab_recommenders.quotes.neural.tokens import SpecialTokens, Tokens

# New layers start from noise, so they learn faster than the encoder under them.
_HEAD_SPEED = 5


def load_encoder(name: str) -> tuple[Tokens, PreTrainedModel]:
    try:
        source = Encoder(name)
        tokenizer, encoder = source.tokenizer.pretrained, load_transformer(source.folder)
    except EncoderError as error:
        raise QuotationError(str(error)) from error
    except (OSError, ValueError, SafetensorError) as error:
        raise QuotationError(f"The encoder {name!r} can't be loaded: {error}") from error
    ids = [getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "mask", "unk", "pad")]
    if None in ids:
        raise QuotationError(f"{name!r} is not a BERT-like encoder: it lacks a CLS, SEP or mask token.")
    return Tokens(tokenizer.backend_tokenizer, SpecialTokens(*ids)), encoder


def token_limit(encoder: PreTrainedModel, wanted: int) -> int:
    # RoBERTa's kind reserve two positions; the start, the gap and the end take three more.
    return min(wanted, encoder.config.max_position_embeddings - 5)


class FineTunedNetwork(Network):
    """A network built on a pretrained encoder, which it fine-tunes."""

    def __init__(
        self, settings: Any, quotations: Sequence[str], tokens: Tokens, encoder: PreTrainedModel
    ) -> None:
        super().__init__(settings, quotations, tokens)
        self.encoder = encoder
        # The token table is most of a multilingual encoder, and training would touch few of its rows.
        encoder.get_input_embeddings().requires_grad_(False)

    @classmethod
    def untrained(cls, settings: Any, quotations: Sequence[str], examples: Sequence[Example]) -> Self:
        return cls(settings, quotations, *load_encoder(settings.encoder))

    @classmethod
    def blank(cls, settings: Any, quotations: Sequence[str], folder: Path) -> Self:
        encoder = AutoModel.from_config(AutoConfig.from_pretrained(folder), dtype=torch.float32)
        return cls(settings, quotations, Tokens.load(folder), encoder)

    def save_shape(self, folder: Path) -> None:
        super().save_shape(folder)
        self.encoder.config.save_pretrained(folder)

    @property
    def turn_limit(self) -> int:
        return token_limit(self.encoder, self.settings.max_tokens)

    def optimiser(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        head = [value for name, value in self.named_parameters() if not name.startswith("encoder.")]
        groups: list[dict[str, Any]] = [
            {"params": [value for value in self.encoder.parameters() if value.requires_grad]},
            {"params": head, "lr": _HEAD_SPEED * rate},
        ]
        return torch.optim.AdamW(groups, lr=rate, weight_decay=self.settings.weight_decay, fused=True)

    def states(self, ids: Tensor, present: Tensor) -> Tensor:
        return self.encoder(input_ids=ids, attention_mask=present).last_hidden_state
