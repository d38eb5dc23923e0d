"""Recommend the quotation that fits a conversation. torch loads only to train or load a neural model."""

from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.examples import (
    Example,
    Split,
    read_examples,
    split_examples,
    write_examples,
)
from digestlab_recommenders.quotes.interpretation import Interpretation
from digestlab_recommenders.quotes.metrics import PairedTest, Scores, paired_tests, summarise
from digestlab_recommenders.quotes.model import ModelCard, QuotationModel, Suggestion
from digestlab_recommenders.quotes.progress import Progress
from digestlab_recommenders.quotes.settings import (
    BertSettings,
    ClozeSettings,
    Kind,
    NeuralSettings,
    PaperSettings,
    PopularitySettings,
    PretrainedSettings,
    Settings,
    TfidfSettings,
    parse_settings,
)
from digestlab_recommenders.quotes.storage import load_card, load_model, save_model
from digestlab_recommenders.quotes.training import train

__all__ = [
    "BertSettings",
    "ClozeSettings",
    "Example",
    "Interpretation",
    "Kind",
    "ModelCard",
    "NeuralSettings",
    "PairedTest",
    "PaperSettings",
    "PopularitySettings",
    "PretrainedSettings",
    "Progress",
    "QuotationError",
    "QuotationModel",
    "Scores",
    "Settings",
    "Split",
    "Suggestion",
    "TfidfSettings",
    "load_card",
    "load_model",
    "paired_tests",
    "parse_settings",
    "read_examples",
    "save_model",
    "split_examples",
    "summarise",
    "train",
    "write_examples",
]
