"""A trained quotation model of any kind, and everything one asks of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from digestlab_recommenders.quotes.errors import QuotationError
from digestlab_recommenders.quotes.examples import Conversation, Example, positions, tidy_turns
from digestlab_recommenders.quotes.interpretation import Interpretation, interpret
from digestlab_recommenders.quotes.metrics import Scores, summarise
from digestlab_recommenders.quotes.progress import TrainingRun
from digestlab_recommenders.quotes.ranking import rank_examples, score_blocks
from digestlab_recommenders.quotes.scorer import AttentiveScorer, Scorer
from digestlab_recommenders.quotes.settings import Settings
from digestlab_recommenders.quotes.text import tidy
from digestlab_recommenders.terms.stop_words import STOP_WORDS

_STOP_WORDS = frozenset().union(*STOP_WORDS.values())


@dataclass(frozen=True)
class Suggestion:
    """`probability` is the softmax of the scores over the quotations offered (equation 5)."""

    quotation: str
    probability: float


@dataclass(frozen=True)
class ModelCard:
    """A model's settings, the quotations it was trained on, its training, and its validation scores."""

    settings: Settings
    quotations: list[str]
    run: TrainingRun
    valid: Scores

    def rankable(self, quotations: Iterable[str]) -> list[str]:
        """Those that the model can rank: any for `pretrained` and `cloze`, and else the training ones."""
        return list(quotations) if self.settings.ranks_new_quotations else self._known(quotations)

    def interpretable(self, quotations: Iterable[str]) -> list[str]:
        """Those that the model can interpret."""
        return self._known(quotations) if self.settings.interpretable else []

    def _known(self, quotations: Iterable[str]) -> list[str]:
        offered = list(quotations)
        return [
            text for text, at in zip(offered, positions(offered, self.quotations), strict=True) if at >= 0
        ]


@dataclass(frozen=True)
class QuotationModel:
    """`history` holds, for each training quotation, queries that led to it in training."""

    card: ModelCard
    scorer: Scorer
    history: Mapping[str, Sequence[str]]

    def ranks(self, examples: Sequence[Example]) -> NDArray[np.int64]:
        """The rank of each example's quotation, for `paired_tests`. One that can't be ranked comes last."""
        return rank_examples(self.scorer, self.card.quotations, examples)

    def evaluate(self, examples: Sequence[Example]) -> Scores:
        return summarise(self.ranks(examples))

    def suggest(
        self,
        conversations: Sequence[Conversation],
        count: int = 5,
        quotations: Sequence[str] | None = None,
        avoid: Sequence[Collection[str]] | None = None,
    ) -> list[list[Suggestion]]:
        """The best `count` quotations for each conversation, among the training ones unless others are given.

        `avoid` holds, for each conversation, the quotations to leave out of its list.
        """
        offered = (
            self.card.quotations if quotations is None else self.card.rankable(dict.fromkeys(quotations))
        )
        if not offered:
            raise QuotationError(
                f"This {self.card.settings.kind} model can rank none of the quotations offered."
            )
        columns = {text: column for column, text in enumerate(offered)}
        tidied = [tidy_turns(turns) for turns in conversations]
        lists = []
        for rows, scores in score_blocks(self.scorer, tidied, [tidy(text) for text in offered]):
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
            for row, unwanted in enumerate(avoid[rows] if avoid else []):
                scores[row, [columns[text] for text in unwanted if text in columns]] = -np.inf
            for row, best in enumerate(np.argsort(-scores, axis=1, kind="stable")[:, :count]):
                kept = best[np.isfinite(scores[row, best])]
                lists.append([Suggestion(offered[column], float(shares[row, column])) for column in kept])
        return lists

    def log_shares(
        self, conversations: Sequence[Conversation], quotations: Sequence[str]
    ) -> NDArray[np.float32]:
        """Conversations by quotations, all of which it can rank. Rows add up as evidence."""
        found = np.zeros((len(conversations), len(quotations)), dtype=np.float32)
        tidied = [tidy_turns(turns) for turns in conversations]
        for rows, scores in score_blocks(self.scorer, tidied, [tidy(text) for text in quotations]):
            found[rows] = log_softmax(scores, axis=1)
        return found

    def interpret(self, quotation: str) -> Interpretation:
        """A training quotation's indicator words and shaded history queries."""
        if not self.card.settings.interpretable:
            raise QuotationError(
                "Only a pretrained or cloze model, or a paper one with its transformer, can interpret."
            )
        assert isinstance(self.scorer, AttentiveScorer)
        (position,) = positions([quotation], self.card.quotations)
        if position < 0:
            raise QuotationError(f"The model was not trained on {quotation!r}, so it has no history queries.")
        quotation = self.card.quotations[position]
        queries = self.history[quotation]
        return interpret(quotation, queries, self.scorer.attend(queries, quotation), _STOP_WORDS)
