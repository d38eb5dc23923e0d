"""Choose the quotation that opens each user's email, for a block of users at a time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.database.blocks import among
from digestlab.quotations.collection import mailable_quotations
from digestlab.quotations.contexts import contexts_of
from digestlab.quotations.models import as_input_errors, get_model
from digestlab_recommenders.quotes.text import quotation_key

# A send meets the same few texts in every user's past.
_key = lru_cache(maxsize=2**16)(quotation_key)


class QuotationChooser:
    """For one model and one send. Only what was written or read before `as_of` counts."""

    def __init__(self, session: Session, model_name: str, as_of: datetime) -> None:
        self._session, self._as_of = session, as_of
        self._mailable = mailable_quotations(session, model_name)
        self._model = get_model(model_name)

    def choose(
        self, user_ids: Sequence[int], already: Mapping[int, Sequence[str]]
    ) -> list[tuple[str, str | None]]:
        """A (text, author) for each user, in order. `already` holds what each one was sent, oldest first.

        Nobody gets a quotation again before they have had all those in their language.
        """
        ids = [int(user_id) for user_id in user_ids]
        contexts = contexts_of(self._session, ids, self._as_of)
        chosen: dict[int, str] = {}
        for offered, users in self._by_offer(ids).items():
            open_to_them = {_key(text): text for text in offered}
            avoid = {user: _most_recent(already.get(user, ()), open_to_them) for user in users}
            known = [user for user in users if user in contexts]
            with as_input_errors():
                lists = self._model.suggest(
                    [contexts[u] for u in known], 1, offered, [avoid[u] for u in known]
                )
            chosen |= {user: best.quotation for user, (best,) in zip(known, lists, strict=True)}
            for user in set(users) - contexts.keys():
                chosen[user] = next(text for text in offered if text not in avoid[user])
        return [(chosen[user], self._mailable[chosen[user]].author) for user in ids]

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
