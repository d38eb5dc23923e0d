"""The article's winning recommender: a user is the mean of what they have read."""

from functools import cached_property

import numpy as np
from pydantic import NonNegativeInt, PositiveInt
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, first_of_each, unit
from digestlab_recommenders.documents import MiddleParagraphs, Part, Representation
from digestlab_recommenders.interface import Needs
from digestlab_recommenders.semantic import SemanticRecommender, SemanticSettings
from digestlab_recommenders.users import Reads, Users
from digestlab_recommenders.vectors import DocumentVectors

# Titles on different subjects are seldom this close, in a sentence encoder's space.
RELATED_COSINE = 0.4


class DocumentSemanticSettings(SemanticSettings):
    article_kinds: tuple[str, ...] = ("article",)
    """The kinds whose titles make a profile. Every other kind is treated as a decision."""
    longest_read: NonNegativeInt = 50
    """For a user who has read no article: how many of the decisions read longest count."""
    last_pleaded: NonNegativeInt = 50
    """For the same user: how many of the decisions pleaded last count."""
    paragraphs: PositiveInt = 10
    """How many paragraphs from its middle stand for a decision."""


class DocumentSemantic(SemanticRecommender[DocumentSemanticSettings]):
    """By cosine to the mean of the titles of the articles read, or else of decisions' paragraphs."""

    settings_type = DocumentSemanticSettings

    def evidence(self, users: Users) -> dict[Representation, sparse.csr_array]:
        """The documents behind each user's profile, as users by documents, for each way of encoding them."""
        size, reads = len(self.pool.corpus), users.reads
        is_article = self.pool.corpus.is_of(self.settings.article_kinds)[reads.document]
        articles = users.matrix(size, is_article)
        fallback = np.flatnonzero((np.diff(articles.indptr) == 0)[reads.user])
        read, pleaded = fallback[~reads.pleaded[fallback]], fallback[reads.pleaded[fallback]]
        decisions = np.concatenate(
            [
                read[_top_documents(reads[read], self.settings.longest_read, by_duration=True)],
                pleaded[_top_documents(reads[pleaded], self.settings.last_pleaded, by_duration=False)],
            ]
        )
        return {Part.TITLE: articles, self._middle: users.matrix(size, decisions)}

    def profiles(self, users: Users) -> Floats:
        profiles = self.blank_profiles(users)
        for part, documents in self.evidence(users).items():
            self.read_vectors[part].add_sums(documents, profiles)
        return profiles

    def explain(self, user: Users, documents: Integers) -> list[str]:
        part, read = max(self.evidence(user).items(), key=lambda evidence: evidence[1].nnz)
        candidates = self.candidate_vectors[self.pool.columns(documents)]
        cosines = candidates @ unit(self.read_vectors[part].of(read.indices)).T
        return [
            f"Close to “{title}”" for title in self.pool.corpus.titles(read.indices[cosines.argmax(axis=1)])
        ]

    def likeness(self, reads: Integers, candidates: Integers) -> Floats:
        """Only articles count, since the titles of other kinds are not encoded."""
        likeness = np.zeros(len(reads))
        if (known := self.pool.corpus.is_of(self.settings.article_kinds)[reads]).any():
            titles = self.read_vectors[Part.TITLE].of(reads[known])
            vectors = self.candidate_vectors[self.pool.columns(candidates[known])]
            likeness[known] = np.einsum("ij,ij->i", titles, vectors) - RELATED_COSINE
        return likeness

    def needs(self, users: Users) -> Needs:
        documents = {part: np.unique(read.indices) for part, read in self.evidence(users).items()}
        part = self.settings.candidate_part
        documents[part] = np.union1d(documents.get(part, self.pool.candidates), self.pool.candidates)
        return Needs(documents)

    @cached_property
    def read_vectors(self) -> dict[Representation, DocumentVectors]:
        parts: list[Representation] = [Part.TITLE, self._middle]
        return {part: DocumentVectors(self.pool.corpus, self.settings.encoder, part) for part in parts}

    @property
    def _middle(self) -> MiddleParagraphs:
        return MiddleParagraphs(self.settings.paragraphs)


def _top_documents(reads: Reads, count: int, *, by_duration: bool) -> Integers:
    """A read of each of every user's top documents: by total time if asked, then the latest first."""
    pairs = (reads.user.astype(np.int64) << 32) | reads.document
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    latest = np.full(len(firsts), np.iinfo(np.int64).min)
    np.maximum.at(latest, pair, reads.read_at.astype(np.int64))
    duration = np.bincount(pair, weights=reads.seconds, minlength=len(firsts))
    order = (-duration, -latest) if by_duration else (-latest,)
    return firsts[first_of_each(reads.user[firsts], count, by=order)]
