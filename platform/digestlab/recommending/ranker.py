"""One digest's candidates, and the lists that any recipe makes of them for a block of users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.catalog.tables import Document, Read
from digestlab.database.blocks import fetch_arrays
from digestlab.database.bulk import copy_out
from digestlab.progress import Progress, silent
from digestlab.recommending.candidates import is_candidate
from digestlab.recommending.corpus import StoredCorpus
from digestlab.recommending.fitting import build
from digestlab.recommending.histories import SentItems, load_users
from digestlab.recommending.recipes import Recipe, failures_explained
from digestlab.settings import current_settings
from digestlab_recommenders import EMPTY, Pool, Ranking, Recommender, Users, recommend
from digestlab_recommenders.arrays import Integers


@dataclass(frozen=True)
class Lists:
    """For each user of a block, in the block's order."""

    items: list[list[int]]  # Document ids, best first. Empty if the user has seen every candidate.
    padded: list[int]  # How many of them, at the end, come from the popular-and-recent list.


class Ranker:
    """Make one for a send, and ask it about one block of users after another.

    Ranking stores the vectors and term counts that it lacks, and commits the session as it does.
    """

    def __init__(self, session: Session, as_of: datetime, progress: Progress = silent) -> None:
        self.as_of = as_of
        self.corpus = StoredCorpus(session, progress)
        [ids] = fetch_arrays(session, select(Document.id).where(is_candidate(as_of)))
        candidates = np.setdiff1d(self.corpus.positions(ids), [EMPTY]).astype(np.int64)
        pool = Pool(self.corpus, candidates, np.zeros(len(candidates), dtype=np.int64), as_of)
        self.pool = replace(pool, readers=self._readers(pool))
        self._recommenders: dict[str, Recommender[Any]] = {}

    def users(self, user_ids: Sequence[int], sent: SentItems = ()) -> Users:
        """A block of about `USERS_PER_BLOCK` users, to be ranked by one recipe or by several."""
        return load_users(self.corpus, user_ids, self.as_of, sent)

    def lists(self, recipe: Recipe, users: Users) -> Lists:
        """Each user's digest. Its length doesn't depend on the recipe."""
        ranking = self.ranking(recipe, users)
        if not len(self.pool):
            return Lists([[] for _ in users.ids], [0] * len(users))
        rows = zip(
            self.corpus.ids[ranking.documents].tolist(), ranking.filled.sum(axis=1).tolist(), strict=True
        )
        return Lists([ids[:length] for ids, length in rows], ranking.padded.sum(axis=1).tolist())

    def ranking(self, recipe: Recipe, users: Users) -> Ranking:
        count = current_settings().digest.items
        if not len(self.pool):
            return Ranking.empty(len(users), count)
        with failures_explained(recipe.name):
            return recommend(self.recommender(recipe), users, count)

    def recommender(self, recipe: Recipe) -> Recommender[Any]:
        key = recipe.model_dump_json()
        if key not in self._recommenders:
            with failures_explained(recipe.name):
                self._recommenders[key] = build(self.corpus, self.pool, recipe)
        return self._recommenders[key]

    def _readers(self, pool: Pool) -> Integers:
        query = (
            select(Read.document_id, func.count(Read.user_id.distinct()).label("readers"))
            .join(Document, Document.id == Read.document_id)
            .where(is_candidate(self.as_of), Read.read_at < self.as_of)
            .group_by(Read.document_id)
        )
        counts = copy_out(self.corpus.session, query)
        columns = pool.columns(self.corpus.positions(counts["document_id"]))
        readers = np.zeros(len(pool), dtype=np.int64)
        readers[columns[columns != EMPTY]] = counts["readers"][columns != EMPTY]
        return readers
