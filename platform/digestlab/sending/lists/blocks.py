"""The deliveries of one block of users, made in memory and ready to be stored."""

import random
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import uuid4

import pandas as pd
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.audience.users import is_trackable
from digestlab.experiments.routing import treatment_for
from digestlab.experiments.tables import Arm
from digestlab.progress import Progress
from digestlab.recommending.ranker import Ranker
from digestlab.record.tables import DeliveryState
from digestlab.sending.content.composer import Composer, Digest, Recipient
from digestlab.sending.lists.choice import Chooser
from digestlab.sending.lists.summary import ArmSummary, Summary
from digestlab.tracking.links import NO_DELIVERY

NOTHING_NEW = "The user has read or been sent every candidate that they may get"

BlockUsers = Sequence[Any]
"""Rows of `block_users`."""


def block_users() -> Select[int, str | None, bool]:
    return select(User.id, User.language, is_trackable().label("tracked"))


class BlockMaker:
    def __init__(
        self, session: Session, as_of: datetime, progress: Progress, send_id: int | None = None
    ) -> None:
        self._session = session
        self._composer = Composer(session)
        self._ranker = Ranker(session, as_of, progress)
        self._chooser = Chooser(session, self._ranker, send_id)

    def make(self, users: BlockUsers, arm_ids: dict[int, int], summary: Summary) -> pd.DataFrame:
        """The users' deliveries, shuffled so that no arm goes out first. They are added to `summary`."""
        groups = defaultdict(list)
        for user in users:
            groups[arm_ids.get(user.id)].append(user)
        summary.candidates = len(self._ranker.pool)
        rows = []
        for arm_id, members in groups.items():
            arm = self._session.get_one(Arm, arm_id) if arm_id else None
            digests = self._chooser.choose(arm, [user.id for user in members])
            blank = ArmSummary.of(arm, treatment_for(self._session, arm))
            summary.by_arm.setdefault(arm_id or 0, blank).count(digests, self._largest_html(members, digests))
            summary.add_effects(self._chooser.effects)
            rows += [_row(user, arm_id, digest) for user, digest in zip(members, digests, strict=True)]
        summary.longest_list = max(summary.longest_list, *(len(row["items"]) for row in rows))
        random.shuffle(rows)
        return pd.DataFrame(rows)

    def _largest_html(self, users: BlockUsers, digests: Sequence[Digest]) -> int:
        """Compose the bulkiest email of each kind, which also tries the templates before any mail leaves."""
        self._composer.load(self._session, digests)
        kinds = defaultdict(list)
        for user, digest in zip(users, digests, strict=True):
            if digest.items:
                kinds[user.language, user.tracked].append(digest)
        contents = (
            self._composer.content(Recipient(NO_DELIVERY, "", *kind), max(alike, key=self._composer.bulk))
            for kind, alike in kinds.items()
        )
        return max((len(content.html.encode()) for content in contents), default=0)


def _row(user: Any, arm_id: int | None, digest: Digest) -> dict[str, Any]:
    return {
        "public_id": uuid4(),
        "user_id": user.id,
        "arm_id": arm_id,
        "tracked": user.tracked,
        "state": (DeliveryState.PENDING if digest.items else DeliveryState.SKIPPED).value,
        "error": None if digest.items else NOTHING_NEW,
        **vars(digest),
    }
