"""What a recommender is: a class with typed settings that ranks one pool for one block of users at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from digestlab_recommenders.arrays import Floats, Integers
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.documents import Representation
from digestlab_recommenders.pool import Pool
from digestlab_recommenders.ranking import Ranking
from digestlab_recommenders.users import Users

State = Mapping[str, NDArray[Any]]
"""What fitting learns, as named numeric arrays, so that it can be stored without pickling."""

NO_STATE: State = MappingProxyType({})


class RecommenderError(ValueError):
    """A recommender can't be found or set up, or broke the contract. The message names the cause."""


class Settings(BaseModel):
    """The base of every recommender's settings. Each field needs a default and must survive JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


@dataclass(frozen=True)
class Needs:
    """What ranking a block would encode and count, so that it can be estimated and done ahead of time."""

    documents: Mapping[Representation, Integers] = field(default_factory=dict)
    texts: Sequence[str] = ()
    term_counts: Integers = field(default_factory=lambda: np.empty(0, dtype=np.int32))


SettingsT = TypeVar("SettingsT", bound=Settings)


class Recommender(ABC, Generic[SettingsT]):
    """Made once for a pool, then asked about many blocks. Making one is cheap: work waits for first use."""

    settings_type: ClassVar[type[Settings]] = Settings
    # Whether it reads `Users.emails`, which take time to load.
    learns_from_emails: ClassVar[bool] = False

    def __init__(self, settings: SettingsT, pool: Pool, state: State = NO_STATE) -> None:
        self.settings = settings
        self.pool = pool
        self.state = state

    @abstractmethod
    def rank(self, users: Users, count: int) -> Ranking:
        """Up to `count` candidates for each user, none of which they have read or were sent.

        A list may be short or empty: `recommend` pads it. It must not depend on who else is in the block.
        The pool and the block are never empty.
        """

    def explain(self, user: Users, documents: Integers) -> list[str]:
        """For a block of one user, a short reason for each of some documents that `rank` gave them."""
        return [""] * len(documents)

    def likeness(self, reads: Integers, candidates: Integers) -> Floats:
        """For pairs of a read document and a candidate: above 0 if one may say "because you read" of them."""
        return np.zeros(len(reads))

    def needs(self, users: Users) -> Needs:
        """What `rank` would encode for this block, the candidates included. Encodes nothing."""
        return Needs()


@runtime_checkable
class Trainable(Protocol):
    """A recommender that learns from the team's past before it is used."""

    @classmethod
    def fit(cls, settings: Any, corpus: Corpus, users: Users, before: datetime) -> State:
        """Learn from documents published before a time, and from a sample of users' reads before it."""
