"""What the semantic recommenders share: users and candidates are vectors, ranked by cosine."""

from abc import abstractmethod
from functools import cached_property
from typing import TypeVar

import numpy as np
from pydantic import Field, PositiveInt

from digestlab_recommenders.arrays import Floats, Integers, unit
from digestlab_recommenders.documents import Part
from digestlab_recommenders.encoding import DEFAULT_MODEL, Encoder, Pooling, Precision
from digestlab_recommenders.interface import Recommender, Settings
from digestlab_recommenders.ranking import EMPTY, Ranking
from digestlab_recommenders.search import EXACT_SEARCH_LIMIT, CosineIndex
from digestlab_recommenders.users import Users
from digestlab_recommenders.vectors import DocumentVectors, shared_encoder


class EncoderSettings(Settings):
    """The base of the settings of any recommender that encodes text."""

    model: str = Field(DEFAULT_MODEL, min_length=1)
    """A Hugging Face encoder, by name or folder."""
    pooling: Pooling = Pooling.MODEL
    """How token states become one vector: as the `model` says, or by their `mean` or by `cls`."""

    precision: Precision = Precision.FLOAT
    """`int8` is several times quicker on a CPU. Its vectors differ a little, and are stored apart."""

    @property
    def encoder(self) -> Encoder:
        return shared_encoder(self.model, self.pooling, self.precision)


class SemanticSettings(EncoderSettings):
    candidate_part: Part = Part.TITLE_AND_CHUNKS
    """What stands for a candidate."""
    exact_search_limit: PositiveInt = EXACT_SEARCH_LIMIT
    """Past this many candidates the search is approximate."""


SemanticSettingsT = TypeVar("SemanticSettingsT", bound=SemanticSettings)


class SemanticRecommender(Recommender[SemanticSettingsT]):
    """A subclass says how a user becomes a vector."""

    @abstractmethod
    def profiles(self, users: Users) -> Floats:
        """A vector for each user, of any length; zeros for one of whom nothing is known."""

    @cached_property
    def candidate_vectors(self) -> Floats:
        """A unit vector for each candidate."""
        vectors = DocumentVectors(self.pool.corpus, self.settings.encoder, self.settings.candidate_part)
        return unit(vectors.of(self.pool.candidates))

    @cached_property
    def _index(self) -> CosineIndex:
        return CosineIndex(self.candidate_vectors, self.settings.exact_search_limit)

    def blank_profiles(self, users: Users) -> Floats:
        return np.zeros((len(users), self.candidate_vectors.shape[1]), dtype=np.float32)

    def rank(self, users: Users, count: int) -> Ranking:
        profiles = self.profiles(users)
        known = np.count_nonzero(profiles, axis=1) > 0

        def score(rows: slice) -> Floats:
            cosines = unit(profiles[rows]) @ self.candidate_vectors.T
            cosines[~known[rows]] = -np.inf
            return cosines

        def search(rows: Integers, depth: int) -> tuple[Floats, Integers]:
            cosines, columns = self._index.search(profiles[rows], depth)
            columns[~known[rows]] = EMPTY
            return cosines, columns

        if self.pool.is_restricted:  # An index can't rule candidates out before it takes the top.
            return self.pool.best(users, count, score)
        return self.pool.first_unseen(self.pool.seen(users), count, search)
