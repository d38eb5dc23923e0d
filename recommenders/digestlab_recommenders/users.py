"""A block of users and their past. An audience of any size is ranked one block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, Mask, Times, moment
from digestlab_recommenders.attributes import Attributes


@dataclass(frozen=True)
class Reads:
    """Reads as parallel columns, in any order. A user may have read a document several times."""

    user: Integers  # a row of the block
    document: Integers  # a position in the corpus
    read_at: Times
    seconds: Floats  # 0 when not known
    pleaded: Mask
    from_digest: Mask

    @classmethod
    def of(cls, user: ArrayLike, document: ArrayLike, read_at: ArrayLike) -> Self:
        """Plain reads, with no reading time, none pleaded and none from a digest."""
        users = np.asarray(user, dtype=np.int32)
        return cls(
            user=users,
            document=np.asarray(document, dtype=np.int32),
            read_at=np.broadcast_to(np.asarray(read_at, dtype="datetime64[us]"), users.shape),
            seconds=np.zeros(len(users), dtype=np.float32),
            pleaded=np.zeros(len(users), dtype=bool),
            from_digest=np.zeros(len(users), dtype=bool),
        )

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, selection: Mask | Integers) -> Self:
        return type(self)(*(getattr(self, column.name)[selection] for column in fields(self)))


@dataclass(frozen=True)
class Emails:
    """Past digests whose clicks are known, a row each. A short list ends in -1."""

    user: Integers  # a row of the block
    sent_at: Times
    documents: Integers  # emails by places
    clicked: Mask  # emails by places

    @classmethod
    def none(cls) -> Self:
        lists = np.empty((0, 0), dtype=np.int32)
        return cls(np.empty(0, dtype=np.int32), np.empty(0, dtype="datetime64[us]"), lists, lists > 0)

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, selection: Mask | Integers) -> Self:
        return type(self)(*(getattr(self, column.name)[selection] for column in fields(self)))


@dataclass(frozen=True)
class Users:
    ids: Sequence[str]
    reads: Reads
    # What they were already sent: a row of the block and a position in the corpus for each item.
    sent: Integers = field(default_factory=lambda: np.empty((0, 2), dtype=np.int32))
    # For each user, their language and the other columns of the team's file. Empty if none are known.
    attributes: Sequence[Attributes] = ()
    # Loaded only for a recommender that `learns_from_emails`.
    emails: Emails = field(default_factory=Emails.none)

    def __len__(self) -> int:
        return len(self.ids)

    def who_had(self, document: int) -> Integers:
        """The rows of those who have read a document or were sent it."""
        return np.append(
            self.reads.user[self.reads.document == document], self.sent[self.sent[:, 1] == document, 0]
        )

    def before(self, time: datetime) -> Self:
        """The same users with only the reads made and the emails sent before a time."""
        until = moment(time)
        return replace(
            self,
            reads=self.reads[self.reads.read_at < until],
            emails=self.emails[self.emails.sent_at < until],
        )

    def take(self, rows: Integers | slice) -> Self:
        """Some distinct rows as a block of their own, in the order given."""
        chosen = np.arange(len(self))[rows]
        if np.array_equal(chosen, np.arange(len(self))):
            return self
        renumbered = np.full(len(self), -1, dtype=np.int32)
        renumbered[chosen] = np.arange(len(chosen))
        reads = self.reads[np.flatnonzero(renumbered[self.reads.user] >= 0)]
        sent = self.sent[renumbered[self.sent[:, 0]] >= 0]
        emails = self.emails[renumbered[self.emails.user] >= 0]
        return type(self)(
            emails=replace(emails, user=renumbered[emails.user]),
            ids=[self.ids[row] for row in chosen.tolist()],
            reads=replace(reads, user=renumbered[reads.user]),
            sent=np.column_stack([renumbered[sent[:, 0]], sent[:, 1]]),
            attributes=[self.attributes[row] for row in chosen.tolist()] if self.attributes else (),
        )

    def matrix(self, documents: int, selection: Mask | Integers | slice = slice(None)) -> sparse.csr_array:
        """Users by the corpus's documents: 1 where one of the selected reads joins them."""
        cells = (self.reads.user[selection], self.reads.document[selection])
        matrix = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape=(len(self), documents))
        matrix.data[:] = 1
        return matrix
