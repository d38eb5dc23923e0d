"""Conditions on what a user may be sent, and the documents that an editor has pinned."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from digestlab_recommenders.attributes import Attributes, Values, values_of

_NONE: Values = frozenset()
_MARK: Values = frozenset({"marked"})
_SYNONYMS = values_of("true; t; yes; y; oui; vrai; 1"), values_of("false; f; no; n; non; faux; 0")


@dataclass(frozen=True)
class Filter(ABC):
    """Judges a user and a document by one attribute of each: whether they have values, and share one."""

    user_attribute: str
    document_attribute: str

    def of_user(self, values: Values) -> Values:
        return values

    def of_document(self, values: Values) -> Values:
        return values

    @abstractmethod
    def verdict(self, shared: Any, user_has: Any, document_has: Any) -> Any:
        """Takes and gives NumPy's booleans, one or an array of them."""

    def allows(self, user: Attributes, document: Attributes) -> bool:
        own = self.of_user(values_of(user.get(self.user_attribute)))
        other = self.of_document(values_of(document.get(self.document_attribute)))
        return bool(self.verdict(*(np.bool_(bool(values)) for values in (own & other, own, other))))


@dataclass(frozen=True)
class OnlyFor(Filter):
    """Documents with one of some values go only to users with one of some others."""

    user_values: Values
    document_values: Values

    def of_user(self, values: Values) -> Values:
        return _MARK if values & _with_synonyms(self.user_values) else _NONE

    def of_document(self, values: Values) -> Values:
        """A comma may be part of a value, or may separate two. Either reading keeps the document back."""
        either = values | values_of([value.replace(",", ";") for value in values])
        return _MARK if either & _with_synonyms(self.document_values) else _NONE

    def verdict(self, shared: Any, user_has: Any, document_has: Any) -> Any:
        return shared | ~document_has


@dataclass(frozen=True)
class Match(Filter):
    """The user and the document share a value. With none on either side there is no limit."""

    def verdict(self, shared: Any, user_has: Any, document_has: Any) -> Any:
        return shared | ~user_has | ~document_has


@dataclass(frozen=True)
class Avoid(Filter):
    """The user and the document share no value, as with a muted topic."""

    def verdict(self, shared: Any, user_has: Any, document_has: Any) -> Any:
        return ~shared


@dataclass(frozen=True)
class Cap:
    """At most `most` documents of one value in a list. A document counts towards each of its values."""

    document_attribute: str
    most: int


Rule = Filter | Cap


@dataclass(frozen=True)
class Pin:
    document: int  # a position in the corpus, which need not be a candidate
    place: int  # in the list, from 0


def screen(rules: Sequence[Rule], user: Attributes, documents: Sequence[Attributes]) -> list[bool]:
    """Which documents of one finished list may stay. For a last look at it, just before it is mailed."""
    filters = [rule for rule in rules if isinstance(rule, Filter)]
    caps = [rule for rule in rules if isinstance(rule, Cap)]
    used: Counter[tuple[Cap, str]] = Counter()
    stays = []
    for document in documents:
        slots = {(cap, value) for cap in caps for value in values_of(document.get(cap.document_attribute))}
        fits = all(used[cap, value] < cap.most for cap, value in slots)
        stays.append(fits and all(rule.allows(user, document) for rule in filters))
        used.update(slots if stays[-1] else ())
    return stays


def _with_synonyms(values: Values) -> Values:
    return values.union(*(words for words in _SYNONYMS if words & values))
