"""Which of a table's rows are one user's. Rows taken as users, when they are not, make noise look certain."""

import re
import unicodedata
from typing import TYPE_CHECKING

import numpy as np

from digestlab_analysis.errors import AnalysisError, RepeatedUsersError

if TYPE_CHECKING:
    import pandas as pd

FEWEST_IDS = 10
"""A column with fewer values, such as a `customer` that is new or returning, holds categories."""

_FEWEST_RECURRING = 32  # More than a month has days.
_MOST_STRATA = 200

_PERSON = (
    "user|customer|subscriber|recipient|contact|member|visitor|reader|person|client|account|profile|lead|"
    "participant|distinct|anonymous|utilisateur|abonnee?|destinataire|membre|lecteur|kunden?|usuario"
)
_ID = "id|uuid|guid|key|number|no|identifiant|numero"
_ID_OF_PERSON = re.compile(rf".*({_PERSON}).*({_ID})|({_ID})(de|du)?({_PERSON})|uid")
_PERSON_OR_ADDRESS = re.compile(rf"({_PERSON})(name)?|({_PERSON}|adresse)?(e?mail|courriel)(address)?")
_TIME = r"\d:\d\d|^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}$"


def user_ids(column: "pd.Series") -> "pd.Series":
    """Ids as text, missing where empty. An address's case and the `.0` of a float make no other user."""
    ids = column.astype("string").str.strip().str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return ids.mask(ids.str.contains("@", regex=False, na=False), ids.str.lower()).replace("", None)


def require_ids(column: "pd.Series") -> "pd.Series":
    ids = user_ids(column)
    if empty := int(ids.isna().sum()):
        raise AnalysisError(f"{column.name} is empty in {empty:,} rows. Every row needs its user.")
    return ids


def refuse_repeated_users(others: "pd.DataFrame", arms: "pd.Series") -> None:
    """Raise if one of the columns that the analysis doesn't read shows several rows for one user.

    Such a column is known by its name, unless another of that kind is unique. Failing a name, it is one whose
    values keep to one arm, as only those of the unit that was randomised do.
    """
    named: list[pd.Series] = []
    unnamed: list[pd.Series] = []
    for name, column in others.items():
        plain, values = _plain(name), column.nunique()
        if values >= (3 if _ID_OF_PERSON.fullmatch(plain) else FEWEST_IDS):
            # A bare `id` that is unique may number the rows, and so vouches for nothing.
            is_repeated_id = re.fullmatch(_ID, plain) and values < column.count()
            (named if _names_people(name) or is_repeated_id else unnamed).append(column)
    people = [user_ids(column) for column in named]
    vouched = any(ids.is_unique for ids in people)
    for ids in people or map(user_ids, unnamed):
        if (people and not vouched) or _keeps_to_one_arm(ids, arms):
            _refuse_repeats(ids)
        if not people and _recurs_in_each_arm(ids, arms):
            raise RepeatedUsersError(
                f"{ids.name} has the same values in several arms, as if the same users were in each, or each "
                "arm numbered its own. Taking each row as a user could find differences that aren't there. "
                "Give each user an id that no other has, and give that column as the id.",
                str(ids.name),
            )


def refuse_false_id(ids: "pd.Series", others: "pd.DataFrame", arms: "pd.Series") -> None:
    """Raise if what was given as the users' id only numbers the rows, or the parts of a user."""
    if ids.is_unique and not _names_people(ids.name):
        refuse_repeated_users(others, arms)
        return
    firsts = ~ids.duplicated()
    for name in filter(_names_people, others.columns):
        if _keeps_to_one_arm(people := user_ids(others[name][firsts]), arms[firsts]):
            _refuse_repeats(people)


def _plain(name: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))


def _names_people(name: object) -> bool:
    return bool(_ID_OF_PERSON.fullmatch(_plain(name)) or _PERSON_OR_ADDRESS.fullmatch(_plain(name)))


def _recurs_in_each_arm(ids: "pd.Series", arms: "pd.Series") -> bool:
    """Whether many values are spread over the arms as chance never spreads a category, going by chi-square.

    Strata are spread evenly too, so it takes more values than strata have, or one row of each in an arm, or
    numbers that run from 0 or 1 in every arm.
    """
    values = ids.nunique()
    if (
        not _FEWEST_RECURRING <= values <= 0.6 * ids.count()
        or ids.dropna().head(100).str.contains(_TIME).any()
    ):
        return False
    table = arms.groupby([ids, arms]).size().unstack(fill_value=0)
    rows = table.to_numpy()
    if np.mean(np.sum(rows > 0, axis=1) > 1) < 0.8:
        return False
    if np.mean(rows > 1) < 0.02:
        return True
    expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / rows.sum()
    spread = np.sum((rows - expected) ** 2 / expected) / ((values - 1) * (rows.shape[1] - 1))
    if spread < 0.2 and values > _MOST_STRATA:
        return True
    own = [set(table.index[column > 0]) for column in rows.T]
    restarts = all(
        any(each == {str(n + first) for n in range(len(each))} for first in (0, 1)) for each in own
    )
    return restarts and not 0.2 < spread < 2


def _keeps_to_one_arm(ids: "pd.Series", arms: "pd.Series") -> bool:
    """Whether far fewer values are met in two arms than would be if the rows were randomised one by one."""
    if ids.dropna().head(100).str.contains(_TIME).any():
        return False  # Arms that were mailed one after the other have times of their own.
    values = arms.groupby(ids).agg(["size", "nunique"])
    shares = arms.value_counts(normalize=True).to_numpy()
    expected = np.sum(1 - np.sum(shares ** values["size"].to_numpy()[:, None], axis=1))
    return bool(expected >= FEWEST_IDS and np.sum(values["nunique"] > 1) < expected / 5)


def _refuse_repeats(ids: "pd.Series") -> None:
    rows = ids.value_counts()
    repeated = rows[rows > 1]
    if len(repeated):
        examples = ", ".join(f"{user[:60]!r} ({count:,} rows)" for user, count in repeated.head(3).items())
        raise RepeatedUsersError(
            f"{ids.name} has {len(repeated):,} repeated ids, such as {examples}. Taking each row as a user "
            "would find differences that aren't there. Give the column of the users as the id.",
            str(ids.name),
        )
