"""Documents as vectors, encoded only when a ranking asks for them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
from scipy import sparse

from digestlab_recommenders.arrays import Floats, Integers, slices
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.documents import Part, Representation, passages
from digestlab_recommenders.encoding import Encoder, Pooling, Precision

CACHE_BYTES = 400_000_000
TITLES_PER_FETCH = 10_000
BODIES_PER_FETCH = 200


def shared_encoder(model: str, pooling: Pooling, precision: Precision = Precision.FLOAT) -> Encoder:
    """One encoder for each model in a process, so that it loads once, and again if its files change."""
    return _encoder(model, pooling, precision, Encoder(model, pooling).identity)


@lru_cache(maxsize=4)
def _encoder(model: str, pooling: Pooling, precision: Precision, identity: str) -> Encoder:
    return Encoder(model, pooling, precision)


def fetch_passages(
    corpus: Corpus, encoder: Encoder, part: Representation, positions: Integers
) -> Iterator[tuple[slice, list[list[str]]]]:
    """The texts that stand for each document, a slice of `positions` at a time."""
    if part is Part.TITLE:
        for batch in slices(len(positions), TITLES_PER_FETCH):
            yield batch, [[title] for title in corpus.titles(positions[batch])]
    else:
        for batch in slices(len(positions), BODIES_PER_FETCH):
            yield batch, passages(corpus.documents(positions[batch]), part, encoder)


class DocumentVectors:
    """One representation of a corpus by one encoder. The first vectors asked for are cached, to a limit."""

    def __init__(self, corpus: Corpus, encoder: Encoder, part: Representation) -> None:
        self._corpus, self._encoder, self._part = corpus, encoder, part
        self._passages = np.zeros(len(corpus), dtype=np.float32)
        self._slots = np.full(len(corpus), -1, dtype=np.int32)
        self._cache: Floats = np.empty((0, 0), dtype=np.float32)
        self._used = 0

    def of(self, positions: Integers) -> Floats:
        """For each of at least one document, the mean of its passages' unit vectors."""
        slots = self._slots[positions]
        cached = slots >= 0
        if cached.all():
            return self._cache[slots]
        missing, places = np.unique(positions[~cached], return_inverse=True)
        fetched = self._fetch(missing)
        vectors = np.empty((len(positions), fetched.shape[1]), dtype=np.float32)
        vectors[~cached] = fetched[places]
        self._remember(missing, fetched)
        vectors[cached] = self._cache[slots[cached]]
        return vectors

    def add_sums(self, weights: sparse.csr_array, totals: Floats) -> None:
        """Add to each row of `totals` the vectors of all the passages of its weighted documents.

        `weights` is rows by the corpus's documents. Only the documents that it names are fetched.
        """
        wanted = np.flatnonzero(np.bincount(weights.indices, minlength=len(self._corpus)))
        uncached = wanted[self._slots[wanted] < 0]
        for batch in slices(len(uncached), TITLES_PER_FETCH):
            positions = uncached[batch]
            vectors = self._fetch(positions)
            self._remember(positions, vectors)
            if (overflow := self._slots[positions] < 0).any():
                sums = vectors[overflow] * self._passages[positions[overflow], None]
                totals += weights[:, positions[overflow]] @ sums
        if len(wanted):
            slots = self._slots[weights.indices]
            data = weights.data * self._passages[weights.indices] * (slots >= 0)
            by_slot = (data, np.maximum(slots, 0), weights.indptr)
            totals += sparse.csr_array(by_slot, shape=(len(totals), self._used)) @ self._cache[: self._used]

    def _fetch(self, positions: Integers) -> Floats:
        means = []
        for batch, texts in fetch_passages(self._corpus, self._encoder, self._part, positions):
            counts = np.array([len(document) for document in texts])
            vectors = self._corpus.encode(self._encoder, list(chain.from_iterable(texts)))
            self._passages[positions[batch]] = counts
            cells = (np.repeat(1 / counts, counts), np.arange(len(vectors)), np.append(0, np.cumsum(counts)))
            means.append(sparse.csr_array(cells, dtype=np.float32) @ vectors)
        return np.concatenate(means)

    def _remember(self, positions: Integers, vectors: Floats) -> None:
        if not len(self._cache):
            # The system backs these rows with memory only as they are written.
            capacity = min(len(self._corpus), CACHE_BYTES // vectors[0].nbytes)
            self._cache = np.empty((capacity, vectors.shape[1]), dtype=np.float32)
        room = min(len(positions), len(self._cache) - self._used)
        self._cache[self._used : self._used + room] = vectors[:room]
        self._slots[positions[:room]] = np.arange(self._used, self._used + room)
        self._used += room
