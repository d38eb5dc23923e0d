"""Examples and settings in, a model out."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from digestlab_recommenders.quotes.baselines import Popularity, TfidfCentroid
from digestlab_recommenders.quotes.blending import Blend
from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.examples import Example, distinct, positions
from digestlab_recommenders.quotes.metrics import summarise
from digestlab_recommenders.quotes.model import ModelCard, QuotationModel
from digestlab_recommenders.quotes.neighbours import Neighbours
from digestlab_recommenders.quotes.progress import OnProgress, TrainingRun
from digestlab_recommenders.quotes.ranking import rank_examples
from digestlab_recommenders.quotes.scorer import AttentiveScorer, Scorer
from digestlab_recommenders.quotes.settings import ClozeSettings, Kind, NeuralSettings, Settings
from digestlab_recommenders.quotes.text import HAN, words
from digestlab_recommenders.terms.stop_words import STOP_WORDS

MAX_HISTORY = 200
"""The training queries that a model keeps for each quotation, to interpret it."""


def train(
    settings: Settings,
    examples: Sequence[Example],
    valid: Sequence[Example],
    checkpoint: Path | None = None,
    on_progress: OnProgress | None = None,
) -> QuotationModel:
    """Train the kind of model that `settings` describes. The same `checkpoint` file resumes a killed run."""
    quotations = distinct(example.quotation for example in examples)
    if len(quotations) < 2:
        raise QuotationError("Training needs examples of at least two quotations.")
    if not valid:
        raise QuotationError("Training needs validation examples.")
    scorer: Scorer
    if isinstance(settings, ClozeSettings):
        from digestlab_recommenders.quotes.neural import cloze

        settings = settings.model_copy(update={"encoder": settings.encoder or masked_model_for(examples)})
        network, run = cloze.fit(settings, quotations, examples, valid, checkpoint, on_progress)
        scorer = _blended(network, quotations, examples, valid)
    elif isinstance(settings, NeuralSettings):
        from digestlab_recommenders.quotes.neural.fitting import fit

        scorer, run = fit(settings, quotations, examples, valid, checkpoint, on_progress)
        if settings.kind is Kind.PRETRAINED:
            scorer = _blended(scorer, quotations, examples, valid)
    else:
        started = time.monotonic()
        scorer = (TfidfCentroid if settings.kind is Kind.TFIDF else Popularity).fit(examples, quotations)
        run = TrainingRun(len(examples), time.monotonic() - started, "CPU")
    scores = summarise(rank_examples(scorer, quotations, valid))
    return QuotationModel(
        ModelCard(settings, quotations, run, scores), scorer, _history(examples, quotations)
    )


def masked_model_for(examples: Sequence[Example]) -> str:
    """A model of the queries' own language where one was measured, and else a multilingual one."""
    sample = examples[:: len(examples) // 1000 + 1]
    seen = [word for example in sample for word in words(example.turns[-1]) if word.isalpha()]
    if sum(bool(re.match(f"[{HAN}]", word)) for word in seen) > 0.9 * len(seen):
        return "google-bert/bert-base-chinese"
    english = STOP_WORDS["en"]
    # English prose is about half stop words. A file that mixes in another language has fewer.
    if sum(word in english for word in seen) > 0.35 * len(seen):
        return "FacebookAI/roberta-base"
    return "FacebookAI/xlm-roberta-base"


def _blended(
    network: AttentiveScorer, quotations: Sequence[str], examples: Sequence[Example], valid: Sequence[Example]
) -> Blend:
    centroid, neighbours = TfidfCentroid.fit(examples, quotations), Neighbours.fit(examples, quotations)
    return Blend.fit(network, centroid, valid, neighbours)


def _history(examples: Sequence[Example], quotations: Sequence[str]) -> dict[str, list[str]]:
    history: dict[str, list[str]] = {quotation: [] for quotation in quotations}
    for example, position in zip(
        examples, positions((e.quotation for e in examples), quotations), strict=True
    ):
        history[quotations[position]].append(example.turns[-1])
    return {quotation: list(dict.fromkeys(queries))[:MAX_HISTORY] for quotation, queries in history.items()}
