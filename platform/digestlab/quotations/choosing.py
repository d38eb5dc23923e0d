"""Choose the quotation that opens each user's email, for a block of users at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.database.blocks import among
from digestlab.quotations.collection import mailable_quotations
from digestlab.quotations.contexts import conversations_and_titles
from digestlab.quotations.models import as_input_errors, get_model
from digestlab_recommenders.arrays import Floats
from digestlab_recommenders.quotes.text import quotation_key

# A send meets the same few texts in every user's past.
_key = lru_cache(maxsize=2**16)(quotation_key)
_MOST_SCORES_KEPT = 50_000_000


class QuotationChooser:
    """For one model and one send. Only what was written or read before `as_of` counts."""

    def __init__(self, session: Session, model_name: str, as_of: datetime) -> None:
        self._session, self._as_of = session, as_of
        self._mailable = mailable_quotations(session, model_name)
        self._model = get_model(model_name)
        self._known: dict[tuple[str, ...], dict[tuple[str, ...], Floats]] = {}

    def choose(
        self, user_ids: Sequence[int], already: Mapping[int, Sequence[str]]
    ) -> list[tuple[str, str | None]]:
        """A (text, author) for each user, in order. `already` holds what each one was sent, oldest first.

        Nobody gets a quotation again before they have had all those in their language.
        """
        ids = [int(user_id) for user_id in user_ids]
        conversations, titles = conversations_and_titles(self._session, ids, self._as_of)
        # Users share titles, so each is scored once in a send, and a user's are added up.
        evidence: dict[int, list[tuple[str, ...]]] = {
            user: [(title,) for title in read] for user, read in titles.items()
        }
        evidence |= {user: [tuple(turns)] for user, turns in conversations.items()}
        chosen: dict[int, str] = {}
        for offered, users in self._by_offer(ids).items():
            open_to_them = {_key(text): text for text in offered}
            columns = {text: column for column, text in enumerate(offered)}
            scores = self._scores(offered, {piece for user in users for piece in evidence.get(user, ())})
            for user in users:
                total = sum((scores[piece] for piece in evidence.get(user, ())), np.zeros(len(offered)))
                total = np.nan_to_num(total)  # So that only what was sent lately is minus infinity.
                total[[columns[text] for text in _most_recent(already.get(user, ()), open_to_them)]] = -np.inf
                chosen[user] = offered[total.argmax()]
        return [(chosen[user], self._mailable[chosen[user]].author) for user in ids]

    def _scores(
        self, offered: tuple[str, ...], pieces: set[tuple[str, ...]]
    ) -> dict[tuple[str, ...], Floats]:
        known = self._known.setdefault(offered, {})
        if len(known) * len(offered) > _MOST_SCORES_KEPT:
            known.clear()
        if missing := sorted(pieces - known.keys()):
            with as_input_errors():
                known.update(zip(missing, self._model.log_shares(missing, offered), strict=True))
        return known

    def _by_offer(self, user_ids: Sequence[int]) -> dict[tuple[str, ...], list[int]]:
        """The users, grouped by the quotations open to them."""
        by_language = defaultdict(list)
        query = select(User.id, User.language).where(among(self._session, User.id, user_ids))
        for user_id, language in self._session.connection().execute(query.order_by(User.id)):
            by_language[_base(language)].append(user_id)
        groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for language, users in by_language.items():
            readable = (
                text for text, each in self._mailable.items() if _base(each.language) in (language, None)
            )
            groups[(language and tuple(readable)) or tuple(self._mailable)] += users
        return groups


def _base(language: str | None) -> str | None:
    return language and language.partition("-")[0]


def _most_recent(sent: Sequence[str], offered: Mapping[str, str]) -> list[str]:
    """The latest of those sent, in today's spelling, as many as leave one quotation to choose."""
    keys = dict.fromkeys(map(_key, reversed(sent)))
    return [offered[key] for key in keys if key in offered][: len(offered) - 1]
