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
        plain = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))
        values = column.nunique()
        if values >= (3 if _ID_OF_PERSON.fullmatch(plain) else FEWEST_IDS):
            is_person = _ID_OF_PERSON.fullmatch(plain) or _PERSON_OR_ADDRESS.fullmatch(plain)
            # A bare `id` that is unique may number the rows, and so vouches for nothing.
            is_repeated_id = re.fullmatch(_ID, plain) and values < column.count()
            (named if is_person or is_repeated_id else unnamed).append(column)
    people = [user_ids(column) for column in named]
    vouched = any(ids.is_unique for ids in people)
    for ids in people or map(user_ids, unnamed):
        if (people and not vouched) or _keeps_to_one_arm(ids, arms):
            _refuse_repeats(ids)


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
