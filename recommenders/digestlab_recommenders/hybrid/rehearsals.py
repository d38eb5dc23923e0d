"""The past as lists to learn from: new documents, sends that could have gone, and sends that did."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, moment, scramble, slices
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.hybrid.history import history_lengths, passed_over, read_weights
from digestlab_recommenders.hybrid.keywords import Keywords
from digestlab_recommenders.hybrid.signals import Profiles, Signal, Signals
from digestlab_recommenders.hybrid.space import Space
from digestlab_recommenders.hybrid.timing import reader_types, timing_signals
from digestlab_recommenders.hybrid.weights import RULED_OUT, Scored
from digestlab_recommenders.pool import Pool
from digestlab_recommenders.users import Users

REHEARSALS = 16
REHEARSAL_CANDIDATES = 150
REHEARSAL_USERS = 300
SEND_CANDIDATES = 300


@dataclass(frozen=True)
class Rehearsal:
    """Some candidates, with the users who went on to want some of them."""

    start: np.datetime64
    signals: Signals
    past: Users
    wanted: Floats  # users by candidates
    timing: Floats | None = None  # of a send
    offsets: Floats | float = 0


class Stage:
    """Rehearses on the latest documents, in a space learnt from the time before them."""

    def __init__(
        self, corpus: Corpus, users: Users, documents: Integers, vectors: Floats, held_out: int
    ) -> None:
        """`documents` are oldest first, and have these `vectors`."""
        self._corpus, self._users, self._documents, self._vectors = corpus, users, documents, vectors
        self._latest = np.arange(len(documents))[-held_out:]
        self._published = corpus.published_at[documents[self._latest]]
        earlier = users.matrix(len(corpus), users.reads.read_at < self._published[0])
        self._space = Space.learn(vectors[:-held_out], earlier[:, documents[:-held_out]])
        self._keywords = Keywords(corpus, np.sort(documents))
        self._terms = self._keywords.of(documents)
        self._random = np.random.default_rng(0)

    def cold_starts(self) -> Iterator[Rehearsal]:
        """Consecutive documents, before the first of them is out."""
        users = self._users
        read = users.matrix(len(self._corpus))
        for part in slices(len(self._latest), REHEARSAL_CANDIDATES):
            rows, start = self._latest[part], self._published[part.start]
            known = (users.reads.read_at < start) & ~np.isin(users.reads.document, self._documents[rows])
            past, wanted = Users(users.ids, users.reads[known]), read[:, self._documents[rows]]
            if len(cases := self._cases(past, np.flatnonzero(np.diff(wanted.indptr)))):
                yield Rehearsal(start, self._signals(rows), past.take(cases), wanted[cases].toarray())

    def possible_sends(self, before: datetime, window: timedelta) -> Iterator[Rehearsal]:
        """Up to a week apart. What a digest led to was no free choice, so it isn't counted as wanted."""
        users, size = self._users, len(self._corpus)
        end = min(before, _aware(self._published[-1]) + window)
        step = timedelta(
            days=np.clip(round((end - _aware(self._published[0])).days / REHEARSALS), 1, 7).item()
        )
        for time in (end - number * step for number in range(1, REHEARSALS + 1)):
            rows = self._window(time, window)
            rows = np.sort(rows[np.argsort(scramble(self._documents[rows]))[:SEND_CANDIDATES]])
            past, candidates = users.before(time), self._documents[rows]
            seen = past.matrix(size)[:, candidates]
            wanted = users.matrix(size, ~users.reads.from_digest)[:, candidates] > seen
            if len(cases := self._cases(past, np.flatnonzero(np.diff(wanted.indptr)))):
                offsets = RULED_OUT * seen[cases].toarray()
                yield self._send(time, rows, past, cases, wanted[cases].toarray(), offsets)

    def real_sends(self, window: timedelta) -> Iterator[Rehearsal]:
        """Who clicked which of their items. The nth place is taken to be seen 1/n as often as the first."""
        emails = self._users.emails[np.flatnonzero(self._users.emails.clicked.any(axis=1))]
        days = emails.sent_at.astype("datetime64[D]")
        for day in np.unique(days)[-REHEARSALS:]:
            sent = emails[days == day]
            sent = sent[np.unique(sent.user, return_index=True)[1]]
            time = _aware(sent.sent_at.min())
            past = self._users.before(time)
            sent = sent[np.isin(sent.user, self._cases(past, sent.user))]
            rows = self._window(time, window)
            candidates = self._documents[rows]
            shown = sent.documents[:, :, None] == candidates
            wanted = (shown & sent.clicked[:, :, None]).any(axis=1)
            if (useful := wanted.any(axis=1)).any():
                offsets = np.where(shown.any(axis=1), -np.log1p(shown.argmax(axis=1)), RULED_OUT)
                yield self._send(time, rows, past, sent.user[useful], wanted[useful], offsets[useful])

    def score(self, rehearsal: Rehearsal, half_life: float) -> Scored:
        past, size, start = rehearsal.past, len(self._corpus), rehearsal.start
        everything = read_weights(past.reads, (len(past), size), start, half_life)
        read = everything[:, self._documents]
        profiles = Profiles(self._centred(read), read @ self._terms)
        each, types = (
            [rehearsal.signals.scores(signal, profiles) for signal in Signal],
            history_lengths(everything),
        )
        if rehearsal.timing is not None:
            ignored = self._centred(passed_over(past, size, start)[:, self._documents])
            each += [*rehearsal.timing[:, None], rehearsal.signals.resemblance(ignored)]
            types = reader_types(past, everything, start)
        scores = np.stack(np.broadcast_arrays(*each), axis=1, dtype=np.float32)
        wanted = (rehearsal.wanted / rehearsal.wanted.sum(axis=1, keepdims=True)).astype(np.float32)
        return Scored(scores, types, wanted, np.asarray(rehearsal.offsets, dtype=np.float32))

    def _centred(self, weights: sparse.csr_array) -> Floats:
        return weights @ self._vectors - np.outer(weights.sum(axis=1), self._space.centre)

    def _window(self, time: datetime, window: timedelta) -> Integers:
        return self._latest[(self._published >= moment(time - window)) & (self._published < moment(time))]

    def _cases(self, past: Users, wanting: Integers) -> Integers:
        return self._random.permutation(np.intersect1d(past.reads.user, wanting))[:REHEARSAL_USERS]

    def _signals(self, rows: Integers) -> Signals:
        return Signals(self._space, self._keywords, self._documents[rows], self._vectors[rows])

    def _send(
        self, time: datetime, rows: Integers, past: Users, cases: Integers, wanted: Floats, offsets: Floats
    ) -> Rehearsal:
        pool = Pool(self._corpus, self._documents[rows], np.zeros_like(rows), time).read_by(past)
        return Rehearsal(
            moment(time), self._signals(rows), past.take(cases), wanted, timing_signals(pool), offsets
        )


def _aware(time: np.datetime64) -> datetime:
    return time.astype("datetime64[us]").item().replace(tzinfo=UTC)
