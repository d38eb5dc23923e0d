"""Ranking by the fitted sum of the signals."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property

import numpy as np
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, lots, moment, scramble, slices, unit
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.document_semantic import DocumentSemantic, DocumentSemanticSettings
from digestlab_recommenders.documents import MiddleParagraphs, Part, Representation
from digestlab_recommenders.hybrid.diversity import SHORTLIST_FACTOR, diversify
from digestlab_recommenders.hybrid.fitting import Model, fit_model
from digestlab_recommenders.hybrid.history import (
    activity,
    documents_in,
    history_lengths,
    passed_over,
    read_weights,
)
from digestlab_recommenders.hybrid.keywords import Keywords
from digestlab_recommenders.hybrid.settings import HybridSettings
from digestlab_recommenders.hybrid.signals import Profiles, Signal, Signals
from digestlab_recommenders.hybrid.space import Space
from digestlab_recommenders.hybrid.timing import is_send, reader_types, timing_signals
from digestlab_recommenders.hybrid.weights import PRIOR
from digestlab_recommenders.interface import Needs, Recommender, State
from digestlab_recommenders.ranking import Ranking
from digestlab_recommenders.terms.profiles import vocabulary_documents
from digestlab_recommenders.terms.vocabulary import spell
from digestlab_recommenders.users import Users
from digestlab_recommenders.vectors import TITLES_PER_FETCH, DocumentVectors

IDF_SAMPLE = 5_000
DECISIONS_FOR_A_CENTRE = 100
TERMS_IN_A_REASON = 3
ACTIVITY_DAYS = 180


class Hybrid(Recommender[HybridSettings]):
    """Meaning, taste, keywords, age and early readers, weighted as they best predicted the team's reads."""

    settings_type = HybridSettings
    learns_from_emails = True

    @classmethod
    def fit(cls, settings: HybridSettings, corpus: Corpus, users: Users, before: datetime) -> State:
        model = fit_model(settings, corpus, users, before)
        return model.as_state() if model else {}

    def rank(self, users: Users, count: int) -> Ranking:
        read = self._read_weights(users)
        profiles = self._profiles(users, read)
        table, types, timely = self._model.weights, history_lengths(read), None
        if self._model.send_weights is not None and is_send(self.pool):
            table, types = self._model.send_weights, reader_types(users, read, moment(self.pool.as_of))
            timely = self._timely(users, (types @ table)[:, len(Signal) :].astype(np.float32))
        weights = (types @ table).astype(np.float32)
        unknown = np.bincount(users.reads.user, minlength=len(users)) == 0

        def score(rows: slice) -> Floats:
            some = profiles[rows]
            total = timely(rows) if timely else np.zeros((len(some.vectors), len(self.pool)), np.float32)
            for signal in Signal:
                if table[:, signal].any():
                    total += weights[rows, signal, None] * self._signals.scores(signal, some)
            total[unknown[rows]] = -np.inf
            return total

        if not self.settings.diversity:
            return self.pool.best(users, count, score)
        shortlists = self.pool.best(users, count * SHORTLIST_FACTOR, score)
        # Not whitened: that would magnify the one word by which two near-duplicates differ.
        titles = unit(self._titles.of(self.pool.candidates) - self._model.space.centre)
        return diversify(shortlists, self.pool, titles, count, self.settings.diversity)

    def explain(self, user: Users, documents: Integers) -> list[str]:
        corpus, space = self.pool.corpus, self._model.space
        read = np.unique(user.reads.document)
        whitened = unit((self._titles.of(read) - space.centre) @ space.whitening)
        nearest = read[(self._signals.vectors[self.pool.columns(documents)] @ whitened.T).argmax(axis=1)]
        reasons = [f"Close to “{title}”" for title in corpus.titles(nearest)]
        keywords = self._profiles(user, self._read_weights(user)).keywords
        shared = (self._keywords.of(documents) * keywords).tocsr()
        for row, counts in enumerate(corpus.term_counts(documents)):
            matches = shared[[row]]
            if len(top := matches.indices[np.argsort(-matches.data)[:TERMS_IN_A_REASON]]):
                reasons[row] += (
                    f"; matches {', '.join(spell(self._keywords.vocabulary.terms[top], [counts]))}"
                )
        return reasons

    def likeness(self, reads: Integers, candidates: Integers) -> Floats:
        return self._semantic.likeness(reads, candidates)

    def needs(self, users: Users) -> Needs:
        documents = dict(self._semantic.needs(users).documents)
        if len(documents[self._paragraphs]):
            documents[self._paragraphs] = np.union1d(documents[self._paragraphs], self._typical_decisions)
        if self.settings.use_bodies:
            documents[Part.CHUNKS] = self.pool.candidates
        indexed = vocabulary_documents(self.pool, IDF_SAMPLE)
        return Needs(documents, term_counts=np.union1d(indexed, users.reads.document))

    def _timely(self, users: Users, weights: Floats) -> Callable[[slice], Floats]:
        """The part of the scores that only a real send has, with the chance that spreads exposure."""
        now, signals = moment(self.pool.as_of), timing_signals(self.pool)
        ignored = passed_over(users, len(self.pool.corpus), now)
        if has_ignored := ignored.nnz and weights[:, -1].any():
            vectors = -np.outer(ignored.sum(axis=1), self._model.space.centre)
            self._titles.add_sums(ignored, vectors)
        # Less is known of what a user wants now the less they have read lately, and less is lost on them.
        heat = (self.settings.spread / (1 + activity(users, now, ACTIVITY_DAYS)) ** 2).astype(np.float32)
        drawn = lots(users.ids, self.pool.candidates, seed=1)

        def score(rows: slice) -> Floats:
            total = weights[rows, :-1] @ signals
            if has_ignored:
                total += weights[rows, -1:] * self._signals.resemblance(vectors[rows])
            if self.settings.spread:  # Gumbel noise: the list is then a draw from the softmax of the scores.
                total -= heat[rows, None] * np.log(
                    -np.log(drawn(rows).astype(np.float32).clip(1e-7, 1 - 1e-7))
                )
            return total

        return score

    def _read_weights(self, users: Users) -> sparse.csr_array:
        shape = (len(users), len(self.pool.corpus))
        return read_weights(users.reads, shape, moment(self.pool.as_of), self._model.half_life_days)

    def _profiles(self, users: Users, everything: sparse.csr_array) -> Profiles:
        articles = everything
        is_article = self.pool.corpus.is_of(self.settings.article_kinds)[users.reads.document]
        if not is_article.all():
            articles = self._read_weights(Users(users.ids, users.reads[is_article]))

        vectors = -np.outer(articles.sum(axis=1), self._model.space.centre)
        self._titles.add_sums(articles, vectors)
        only_decisions = np.flatnonzero((np.diff(articles.indptr) == 0) & (np.diff(everything.indptr) > 0))
        if len(only_decisions):
            vectors[only_decisions] = self._decision_profiles(users.take(only_decisions))
        read = documents_in(everything)
        return Profiles(vectors, everything[:, read] @ self._keywords.of(read))

    def _decision_profiles(self, users: Users) -> Floats:
        """The article's choice of paragraphs, centred on other decisions: their shared style says nothing."""
        chosen = self._semantic.evidence(users)[self._paragraphs]
        paragraphs, read = self._semantic.read_vectors[self._paragraphs], documents_in(chosen)
        typical = self._typical_decisions
        centre = paragraphs.of(typical).mean(axis=0) if len(typical) else self._model.space.centre
        sums = np.zeros((len(users), len(centre)), dtype=np.float32)
        for batch in slices(len(read), TITLES_PER_FETCH):
            sums += chosen[:, read[batch]] @ (paragraphs.of(read[batch]) - centre)
        return sums

    @cached_property
    def _typical_decisions(self) -> Integers:
        corpus = self.pool.corpus
        known = corpus.published_at < moment(self.pool.as_of)
        decisions = np.flatnonzero(known & ~corpus.is_of(self.settings.article_kinds))
        return decisions[np.argsort(scramble(decisions))[:DECISIONS_FOR_A_CENTRE]]

    @cached_property
    def _model(self) -> Model:
        if self.state:
            return Model.from_state(self.state)
        no_reads = sparse.csr_array((0, len(self.pool)), dtype=np.float32)
        return Model(Space.learn(self._titles.of(self.pool.candidates), no_reads), PRIOR, np.inf)

    @cached_property
    def _signals(self) -> Signals:
        titles = self._titles.of(self.pool.candidates)
        bodies = self._centred_bodies(titles) if self.settings.use_bodies else None
        clips = bool(self.state) and self._model.send_weights is None
        return Signals(self._model.space, self._keywords, self.pool.candidates, titles, bodies, clips)

    def _centred_bodies(self, titles: Floats) -> Floats:
        """Bodies lie apart from titles in an encoder's space, so they are centred on one another."""
        bodies = DocumentVectors(self.pool.corpus, self.settings.encoder, Part.CHUNKS).of(
            self.pool.candidates
        )
        has_body = ~np.isclose(bodies, titles, atol=1e-4).all(axis=1, keepdims=True)
        return (bodies - bodies.sum(axis=0, where=has_body) / max(int(has_body.sum()), 1)) * has_body

    @cached_property
    def _keywords(self) -> Keywords:
        return Keywords(self.pool.corpus, vocabulary_documents(self.pool, IDF_SAMPLE))

    @cached_property
    def _semantic(self) -> DocumentSemantic:
        shared = self.settings.model_dump(include={"model", "pooling", "precision", "article_kinds"})
        return DocumentSemantic(DocumentSemanticSettings(**shared, candidate_part=Part.TITLE), self.pool)

    @property
    def _titles(self) -> DocumentVectors:
        return self._semantic.read_vectors[Part.TITLE]

    @property
    def _paragraphs(self) -> Representation:
        return MiddleParagraphs(self._semantic.settings.paragraphs)
