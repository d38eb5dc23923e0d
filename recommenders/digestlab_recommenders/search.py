"""Nearest vectors by cosine, through faiss: exact for a week's candidates, approximate for very many."""

import numpy as np

from digestlab_recommenders.arrays import Floats, Integers, unit

EXACT_SEARCH_LIMIT = 100_000

# An HNSW graph: links for each vector, and how widely it is explored when built and when searched.
GRAPH_LINKS = 32
BUILD_BREADTH = 100
SEARCH_BREADTH = 128


class CosineIndex:
    def __init__(self, vectors: Floats, exact_limit: int = EXACT_SEARCH_LIMIT) -> None:
        import faiss  # Slow to import, and most commands never search.

        self.is_exact = len(vectors) <= exact_limit
        self._index: faiss.Index = faiss.IndexFlatIP(vectors.shape[1])
        if not self.is_exact:
            self._index = graph = faiss.IndexHNSWFlat(
                vectors.shape[1], GRAPH_LINKS, faiss.METRIC_INNER_PRODUCT
            )
            graph.hnsw.efConstruction, graph.hnsw.efSearch = BUILD_BREADTH, SEARCH_BREADTH
        self._index.add(unit(vectors).astype(np.float32, copy=False))

    def search(self, queries: Floats, depth: int) -> tuple[Floats, Integers]:
        """The cosines and rows of each query's nearest vectors, best first; -1 where there are no more."""
        return self._index.search(unit(queries).astype(np.float32, copy=False), depth)
