"""The article's control: a user's top terms as a weighted query, scored by BM25."""

from functools import cached_property

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers
from digestlab_recommenders.hybrid.keywords import Keywords
from digestlab_recommenders.interface import Needs, Recommender, Settings
from digestlab_recommenders.ranking import Ranking
from digestlab_recommenders.terms.bm25 import K1, B, bm25
from digestlab_recommenders.terms.profiles import IDF_SAMPLE, pool_vocabulary, top_terms, vocabulary_documents
from digestlab_recommenders.terms.vocabulary import Vocabulary, spell
from digestlab_recommenders.users import Users

TERMS_IN_A_REASON = 5
# About one telling word in common, for two titles.
RELATED_COSINE = 0.15


class SyntacticSettings(Settings):
    keywords: NonNegativeInt = 100
    """How many of a user's keywords the query holds."""
    bigrams: NonNegativeInt = 100
    """How many of their bigrams it holds."""
    k1: NonNegativeFloat = K1
    """How slowly BM25 saturates as a term repeats."""
    b: float = Field(B, ge=0, le=1)
    """How much BM25 holds a document's length against it."""
    idf_sample: PositiveInt = IDF_SAMPLE
    """The most documents, beside the candidates, that TF-IDF's document frequencies are counted on."""


class Syntactic(Recommender[SyntacticSettings]):
    """The user's top keywords and bigrams by TF-IDF, as a weighted query scored by BM25.

    Keywords and bigrams are two fields of one index. A candidate that matches neither isn't ranked.
    """

    settings_type = SyntacticSettings

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return pool_vocabulary(self.pool, self.settings.idf_sample)

    @cached_property
    def postings(self) -> sparse.csr_array:
        """Terms by candidates, of BM25 weights."""
        counts = self.vocabulary.counts(self.pool.candidates)
        fields = (counts[:, field] for field in (self.vocabulary.keywords, self.vocabulary.bigrams))
        return sparse.hstack([bm25(field, self.settings.k1, self.settings.b) for field in fields]).T.tocsr()

    def queries(self, users: Users) -> sparse.csr_array:
        """Users by terms: TF-IDF, scaled so that each user's top term weighs 1."""
        queries = top_terms(users, self.pool, self.vocabulary, self.settings.keywords, self.settings.bigrams)
        lengths = np.diff(queries.indptr)
        tops = np.maximum.reduceat(queries.data, queries.indptr[:-1][lengths > 0])
        queries.data /= np.repeat(tops, lengths[lengths > 0])
        return queries

    def rank(self, users: Users, count: int) -> Ranking:
        queries = self.queries(users)

        def score(rows: slice) -> Floats:
            scores = (queries[rows] @ self.postings).toarray()
            scores[scores == 0] = -np.inf
            return scores

        return self.pool.best(users, count, score)

    def explain(self, user: Users, documents: Integers) -> list[str]:
        query = self.queries(user)
        gains = self.postings[query.indices][:, self.pool.columns(documents)].toarray().T * query.data
        reasons = []
        for gain, counts in zip(gains, self.pool.corpus.term_counts(documents), strict=True):
            top = np.argsort(-gain, kind="stable")[: min(TERMS_IN_A_REASON, np.count_nonzero(gain))]
            reasons.append(f"Matches {', '.join(spell(self.vocabulary.terms[query.indices[top]], [counts]))}")
        return reasons

    def likeness(self, reads: Integers, candidates: Integers) -> Floats:
        cosines = self._keywords.of(reads) * self._keywords.of(candidates)
        return cosines.sum(axis=1) - RELATED_COSINE

    @cached_property
    def _keywords(self) -> Keywords:
        return Keywords(self.pool.corpus, vocabulary_documents(self.pool, self.settings.idf_sample))

    def needs(self, users: Users) -> Needs:
        indexed = vocabulary_documents(self.pool, self.settings.idf_sample)
        return Needs(term_counts=np.union1d(indexed, users.reads.document))
