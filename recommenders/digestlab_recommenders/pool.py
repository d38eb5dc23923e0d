"""The candidates of one digest, and who may get which."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, Mask, moment, slices, top_columns
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.eligibility import Eligibility
from digestlab_recommenders.ranking import EMPTY, Ranking
from digestlab_recommenders.rules import Pin, Rule
from digestlab_recommenders.selection import Selection
from digestlab_recommenders.users import Reads, Users

POPULARITY_HALF_LIFE = np.timedelta64(7, "D")
MAX_DENSE_SCORES = 1_000_000


@dataclass(frozen=True, eq=False)
class Pool:
    corpus: Corpus
    candidates: Integers  # positions in the corpus; a candidate's index here is its "column"
    readers: Integers  # how many users have read each candidate
    as_of: datetime  # documents published from this time on are not known yet
    rules: Sequence[Rule] = ()
    pins: Sequence[Pin] = ()  # in the order of their places
    # The candidates' reads of the last days, by anyone. Their `user` means nothing.
    latest_reads: Reads = field(default_factory=lambda: Reads.of([], [], []))

    @classmethod
    def published(cls, corpus: Corpus, start: datetime, end: datetime, kinds: Sequence[str]) -> Self:
        """The documents of some kinds published in [start, end), with no readers yet."""
        inside = (corpus.published_at >= moment(start)) & (corpus.published_at < moment(end))
        candidates = np.flatnonzero(inside & corpus.is_of(kinds))
        return cls(corpus, candidates, np.zeros(len(candidates), dtype=np.int64), end)

    def read_by(self, users: Users) -> Self:
        """The pool as it stands once these users' earlier reads are known."""
        reads = users.reads
        known = (self.columns(reads.document) != EMPTY) & (reads.read_at < moment(self.as_of))
        readers = users.matrix(len(self.corpus), known)[:, self.candidates].sum(axis=0)
        return replace(self, readers=readers.astype(np.int64), latest_reads=reads[known])

    def __len__(self) -> int:
        return len(self.candidates)

    @property
    def is_restricted(self) -> bool:
        return bool(self.rules or self.pins)

    @cached_property
    def eligibility(self) -> Eligibility:
        """Its columns are the candidates, and then the pins."""
        documents = np.append(self.candidates, self._pinned)
        return Eligibility(
            self.rules, self.corpus.attributes(documents) if self.rules else [{}] * len(documents)
        )

    def is_pinned(self, documents: Integers) -> Mask:
        return np.isin(documents, self._pinned)

    @property
    def _pinned(self) -> Integers:
        return np.array([pin.document for pin in self.pins], dtype=np.int64)

    @property
    def rows_at_once(self) -> int:
        """How many users' scores for all candidates make an array of a modest size."""
        return max(1, MAX_DENSE_SCORES // max(1, len(self)))

    @cached_property
    def popularity(self) -> Floats:
        """One more than a candidate's readers, halved for each week of its age."""
        age = moment(self.as_of) - self.corpus.published_at[self.candidates]
        return (self.readers + 1) * 0.5 ** (age / POPULARITY_HALF_LIFE)

    def columns(self, documents: Integers) -> Integers:
        """Each document's index among the candidates, or `EMPTY` if it isn't one."""
        return self._columns[documents]

    @cached_property
    def _columns(self) -> Integers:
        # One cell longer than the corpus, so that EMPTY, as an index, maps to itself.
        columns = np.full(len(self.corpus) + 1, EMPTY, dtype=np.int32)
        columns[self.candidates] = np.arange(len(self))
        return columns

    def seen(self, users: Users) -> sparse.csr_array:
        """Users by candidates: true where the user has read it or was sent it."""
        rows = np.concatenate([users.reads.user, users.sent[:, 0]])
        columns = self.columns(np.concatenate([users.reads.document, users.sent[:, 1]]))
        inside = columns != EMPTY
        cells = (rows[inside], columns[inside])
        return sparse.csr_array((np.ones(len(cells[0]), dtype=bool), cells), shape=(len(users), len(self)))

    def best(self, users: Users, count: int, score: Callable[[slice], Floats]) -> Ranking:
        """Each user's best unseen candidates that the rules allow. A score of minus infinity rules one out.

        `score` gets a slice of the block's rows and returns a new array of those users by all candidates.
        The slices keep that array small, however many candidates there are.
        """
        parts = slices(len(users), self.rows_at_once)
        if self.is_restricted:
            selection = Selection(self, users, count)
            for rows in parts:
                selection.offer_best(np.arange(rows.start, rows.stop), score(rows))
            return selection.unpinned
        seen = self.seen(users)

        def best_of(rows: slice) -> Ranking:
            scores = score(rows)
            scores[seen[rows].nonzero()] = -np.inf
            columns, top = top_columns(scores, count)
            return Ranking.keeping(top > -np.inf, self.candidates[columns], top, count)

        return Ranking.assembled(len(users), count, ((rows, best_of(rows)) for rows in parts))

    def first_unseen(
        self,
        seen: sparse.csr_array,
        count: int,
        search: Callable[[Integers, int], tuple[Floats, Integers]],
    ) -> Ranking:
        """Each user's first unseen results of a search.

        `search` gets some rows of `seen` and a depth, and returns that many scores and columns for each,
        best first. Only the users who have seen many candidates are searched deeply.
        """

        def parts() -> Iterator[tuple[Integers, Ranking]]:
            spare = 2 ** np.ceil(np.log2(np.maximum(np.diff(seen.indptr), count))).astype(int)
            for extra in np.unique(spare).tolist():
                depth = min(count + extra, len(self))
                group = np.flatnonzero(spare == extra)
                for part in slices(len(group), max(1, MAX_DENSE_SCORES // depth)):
                    rows = group[part]
                    scores, columns = search(rows, depth)
                    fresh = (columns != EMPTY) & ~is_marked(seen[rows], columns)
                    yield rows, Ranking.keeping(fresh, self.candidates[columns], scores, count)

        return Ranking.assembled(seen.shape[0], count, parts())

    def most_popular(self, seen: sparse.csr_array, count: int) -> Ranking:
        """The one popular-and-recent list, less what each user has seen."""
        order = np.argsort(-self.popularity, kind="stable")

        def search(rows: Integers, depth: int) -> tuple[Floats, Integers]:
            shape = (len(rows), depth)
            top = order[:depth]
            return np.broadcast_to(self.popularity[top], shape), np.broadcast_to(top, shape)

        return self.first_unseen(seen, count, search)


def is_marked(marks: sparse.csr_array, columns: Integers) -> Mask:
    """For some columns of each row, whether a sparse matrix is true there."""
    rows = np.broadcast_to(np.arange(len(columns))[:, None], columns.shape)
    return marks[rows.ravel(), columns.ravel()].reshape(columns.shape)
