"""A model as a folder of JSON and safetensors files. Nothing in it is a pickle, and it needs no download."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError

from digestlab_recommenders.quotes.baselines import Popularity, TfidfCentroid
from digestlab_recommenders.quotes.blending import Blend
from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.metrics import Scores
from digestlab_recommenders.quotes.model import ModelCard, QuotationModel
from digestlab_recommenders.quotes.progress import TrainingRun
from digestlab_recommenders.quotes.scorer import Scorer
from digestlab_recommenders.quotes.settings import (
    ClozeSettings,
    Kind,
    NeuralSettings,
    Settings,
    parse_settings,
)

FORMAT = 1


def save_model(model: QuotationModel, folder: Path) -> None:
    """Write a new folder, which appears whole or not at all."""
    if folder.exists():
        raise QuotationError(f"{folder} exists already.")
    card = model.card
    description = {
        "format": FORMAT,
        "kind": card.settings.kind,
        "settings": card.settings.model_dump(),
        "run": asdict(card.run),
        "valid": asdict(card.valid),
        "quotations": card.quotations,
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        partial = Path(scratch, "model")
        partial.mkdir()
        model.scorer.save(partial)
        (partial / "history.json").write_text(json.dumps(model.history))
        (partial / "model.json").write_text(json.dumps(description, indent=2))
        # safetensors writes for its owner alone, and the web server may run as someone else.
        for arrays in partial.glob("*.safetensors"):
            shutil.copymode(partial / "model.json", arrays)
        partial.rename(folder)


def load_card(folder: Path) -> ModelCard:
    """What a saved model is and how it scored, without loading the model."""
    with _explaining_failure(folder):
        card = json.loads((folder / "model.json").read_bytes())
        if card["format"] != FORMAT:
            raise ValueError(f"it has format {card['format']}, and this release reads format {FORMAT}")
        settings = parse_settings(Kind(card["kind"]), card["settings"])
        run = TrainingRun(**card["run"] | {"valid_maps": tuple(card["run"]["valid_maps"])})
        return ModelCard(settings, card["quotations"], run, Scores(**card["valid"]))


def load_model(folder: Path) -> QuotationModel:
    card = load_card(folder)
    with _explaining_failure(folder):
        history = json.loads((folder / "history.json").read_bytes())
        return QuotationModel(card, _load_scorer(folder, card.settings, card.quotations), history)


@contextmanager
def _explaining_failure(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise QuotationError(f"The quotation model in {folder} can't be loaded: {error}") from error


def _load_scorer(folder: Path, settings: Settings, quotations: list[str]) -> Scorer:
    if isinstance(settings, ClozeSettings):
        from digestlab_recommenders.quotes.neural.cloze import ClozeScorer

        return Blend.load(folder, ClozeScorer.load(folder, settings, quotations), quotations)
    if isinstance(settings, NeuralSettings):
        from digestlab_recommenders.quotes.neural.scoring import NeuralScorer

        network = NeuralScorer.load(folder, settings, quotations)
        return Blend.load(folder, network, quotations) if settings.kind is Kind.PRETRAINED else network
    return (TfidfCentroid if settings.kind is Kind.TFIDF else Popularity).load(folder, quotations)
