"""Choose the digests of one arm's users: its recommender's list or an interleaving, and a quotation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from sqlalchemy.orm import Session

from digestlab.errors import InputError
from digestlab.experiments.routing import treatment_for
from digestlab.experiments.tables import Arm, ExperimentKind
from digestlab.quotations.choosing import QuotationChooser
from digestlab.recommending.ranker import Lists, Ranker
from digestlab.recommending.received import Received
from digestlab.record.sends import started_sends
from digestlab.sending.content.composer import Digest
from digestlab_analysis.interleaving import NO_ITEM, NO_TEAM, team_draft

_LETTERS = {0: "a", 1: "b", NO_TEAM: "-"}


class Chooser:
    """For one ranker. Choosing commits the session when it has new vectors to store."""

    def __init__(self, session: Session, ranker: Ranker, send_id: int | None = None) -> None:
        self._session, self._ranker = session, ranker
        self._received = Received(session, ranker.as_of, send_id)
        self._quoters: dict[str, QuotationChooser] = {}

    def choose(self, arm: Arm | None, user_ids: Sequence[int]) -> list[Digest]:
        """No arm means the default."""
        try:
            treatment = treatment_for(self._session, arm)
            users = self._ranker.users(user_ids, self._received.items(user_ids))
            lists = self._ranker.lists(treatment.recipe, users)
            if arm and arm.experiment.kind is ExperimentKind.INTERLEAVING:
                rival = self._ranker.lists(arm.experiment.arms[1].treatment.recipe, users)
                digests = interleave(lists, rival, self._coins(arm, user_ids))
            else:
                digests = list(map(Digest, lists.items, lists.padded))
            if treatment.quotation_model:
                digests = self._with_quotations(treatment.quotation_model, user_ids, digests)
        except InputError as error:
            raise InputError(f"No lists can be made for {_describe(arm)}. {error.message}") from error
        return digests

    def _with_quotations(self, model: str, user_ids: Sequence[int], digests: list[Digest]) -> list[Digest]:
        if model not in self._quoters:
            self._quoters[model] = QuotationChooser(self._session, model, self._ranker.as_of)
        quotations = self._quoters[model].choose(user_ids, self._received.quotations(user_ids))
        return [
            replace(digest, quotation=text, quotation_author=author) if digest.items else digest
            for digest, (text, author) in zip(digests, quotations, strict=True)
        ]

    def _coins(self, arm: Arm, user_ids: Sequence[int]) -> np.random.Generator:
        """Others for each send and each block, or a user would meet the same order every week."""
        return np.random.default_rng([arm.experiment.seed, started_sends(self._session), user_ids[0]])


def _describe(arm: Arm | None) -> str:
    if arm is None:
        return "the users in no experiment"
    if arm.experiment.kind is ExperimentKind.INTERLEAVING:
        return f"the experiment “{arm.experiment.key}”"
    return f"the arm “{arm.name}” of “{arm.experiment.key}”"


def interleave(first: Lists, second: Lists, rng: np.random.Generator) -> list[Digest]:
    """Draft from what each recommender itself chose, and pad afterwards, to neither's credit."""
    length = max(1, *map(len, first.items))
    draft = team_draft(_unpadded(first, length), _unpadded(second, length), length, rng)
    digests = []
    for picks, teams, *padded_lists in zip(
        draft.items.tolist(), draft.teams.tolist(), first.items, second.items, strict=True
    ):
        drafted = [item for item in picks if item != NO_ITEM]
        items = list(dict.fromkeys(chain(drafted, *padded_lists)))[: len(padded_lists[0])]
        letters = "".join([_LETTERS[team] for team in teams[: len(items)]])
        digests.append(Digest(items, len(items) - len(drafted), letters))
    return digests


def _unpadded(lists: Lists, length: int) -> list[list[int]]:
    own = (items[: len(items) - padded] for items, padded in zip(lists.items, lists.padded, strict=True))
    return [items + [NO_ITEM] * (length - len(items)) for items in own]
