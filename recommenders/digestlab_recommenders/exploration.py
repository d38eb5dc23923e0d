"""One random candidate at a random place in a list. Its clicks tell how any recommender would have done."""

from dataclasses import dataclass

import numpy as np

from digestlab_recommenders.arrays import Floats, Integers, slices
from digestlab_recommenders.pool import Pool
from digestlab_recommenders.ranking import EMPTY, Ranking
from digestlab_recommenders.selection import Selection
from digestlab_recommenders.users import Users


@dataclass(frozen=True)
class Explored:
    ranking: Ranking
    documents: Integers  # The one that was drawn for each user, or `EMPTY` if they may get none.
    probabilities: Floats  # With which it was.


def explore(pool: Pool, users: Users, ranking: Ranking, rng: np.random.Generator) -> Explored:
    """Every candidate that a user may get has the same chance, those in their list too. So has every place.

    The last item makes room, or else one that would now break a cap. Pins stay where they are.
    """
    selection, rows = Selection(pool, users, ranking.documents.shape[1]), np.arange(len(users))
    drawn, counts = np.full(len(users), EMPTY), np.zeros(len(users), dtype=np.int64)
    for part in slices(len(users) if len(pool) else 0, pool.rows_at_once):
        reached = selection.eligible(rows[part]).cumsum(axis=1)
        counts[part] = reached[:, -1]
        columns = (reached > (rng.random(len(reached)) * counts[part])[:, None]).argmax(axis=1)
        drawn[part] = np.where(counts[part] > 0, pool.candidates[columns], EMPTY)
    selection.offer(rows, drawn[:, None], np.zeros((len(users), 1)))
    for padding in (False, True):
        selection.offer(
            rows, np.where(ranking.padded == padding, ranking.documents, EMPTY), ranking.scores, padding
        )
    selection.pad()
    selection.move_first((rng.random(len(users)) * selection.unpinned.filled.sum(axis=1)).astype(np.int64))
    return Explored(selection.with_pins(), drawn, (counts > 0) / np.maximum(counts, 1))
