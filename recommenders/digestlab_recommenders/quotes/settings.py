"""The kinds of quotation model, each with its typed settings."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from digestlab_recommenders.encoding import DEFAULT_MODEL
from digestlab_recommenders.quotes.errors import QuotationError

Share = Annotated[float, Field(ge=0, lt=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=10_000)]


class Kind(StrEnum):
    PRETRAINED = "pretrained"
    CLOZE = "cloze"
    PAPER = "paper"
    BERT = "bert"
    TFIDF = "tfidf"
    POPULARITY = "popularity"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    kind: ClassVar[Kind]
    ranks_new_quotations: ClassVar[bool] = False

    seed: int = Field(default=0, ge=0, lt=2**32)

    @property
    def interpretable(self) -> bool:
        """Interpretation needs quotation vectors, M's side of the model, and attention over words."""
        return False


class PopularitySettings(Settings):
    kind = Kind.POPULARITY


class TfidfSettings(Settings):
    kind = Kind.TFIDF


class ClozeSettings(Settings):
    """With no `encoder`, training takes the masked language model for the examples' language."""

    kind = Kind.CLOZE
    ranks_new_quotations = True

    encoder: str | None = None
    max_turns: Count = 20
    max_tokens: int = Field(default=48, ge=8, le=10_000)

    @property
    def interpretable(self) -> bool:
        return True


class NeuralSettings(Settings):
    encoder: str = DEFAULT_MODEL
    epochs: Count = 4
    patience: Count = 5
    batch_size: Count = 64
    learning_rate: Rate = 3e-4
    weight_decay: Weight = 0.01
    dropout: Share = 0.1
    word_dropout: Share = 0.1
    label_smoothing: Share = 0.1
    max_turns: Count = 20
    max_tokens: int = Field(default=48, ge=8, le=10_000)


class BertSettings(NeuralSettings):
    kind = Kind.BERT

    hidden_size: Count = 200


class PretrainedSettings(NeuralSettings):
    kind = Kind.PRETRAINED
    ranks_new_quotations = True

    mapping_weight: Weight = 1e-3
    scale: float = Field(default=20, gt=0)
    negatives: Count = 64

    @property
    def interpretable(self) -> bool:
        return True


class PaperSettings(NeuralSettings):
    """`turn_encoder="gru"`, `transformation=False` and `mapping_weight=0` are the paper's ablations."""

    kind = Kind.PAPER

    word_vectors: str | None = None
    turn_encoder: Literal["transformer", "gru"] = "transformer"
    transformation: bool = True
    mapping_weight: Weight = 1e-3
    hidden_size: int = Field(default=200, ge=2, le=2048, multiple_of=2)
    layers: int = Field(default=3, ge=1, le=24)
    heads: Count = 2
    epochs: Count = 30
    batch_size: Count = 128
    learning_rate: Rate = 1.5e-3
    weight_decay: Weight = 3e-4
    max_tokens: int = Field(default=200, ge=8, le=10_000)
    label_smoothing: Share = 0

    @property
    def interpretable(self) -> bool:
        return self.turn_encoder == "transformer"

    @model_validator(mode="after")
    def _heads_share_the_dimensions(self) -> Self:
        if self.hidden_size % self.heads:
            raise ValueError(f"{self.hidden_size} dimensions can't be split over {self.heads} heads")
        return self


SETTINGS: dict[Kind, type[Settings]] = {
    settings.kind: settings
    for settings in (
        PretrainedSettings,
        ClozeSettings,
        PaperSettings,
        BertSettings,
        TfidfSettings,
        PopularitySettings,
    )
}


def parse_settings(kind: Kind, values: Mapping[str, object]) -> Settings:
    """Check settings that came from a command line, a form or a file."""
    settings = SETTINGS[kind]
    if unknown := sorted(values.keys() - settings.model_fields.keys()):
        known = ", ".join(sorted(settings.model_fields))
        raise QuotationError(f"A {kind} model has no setting {unknown[0]!r}. It has: {known}.")
    try:
        return settings.model_validate(values)
    except ValidationError as error:
        causes = (": ".join([*map(str, item["loc"]), item["msg"]]) for item in error.errors())
        raise QuotationError(f"Bad settings for a {kind} model. {'; '.join(causes)}.") from None
