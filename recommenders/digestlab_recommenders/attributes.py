"""What a team knows of a user or a document, and when two of its values are the same."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from digestlab_recommenders.arrays import Integers

Attributes = Mapping[str, Any]
Values = frozenset[str]

# A comma may be a decimal one, unless three digits follow it.
_NUMBER = re.compile(r"[+-]?\d{1,40}(\.\d{0,40}|,\d{1,2})?", re.ASCII)
_LISTED = re.compile(r"""["]([^"]*)["]|'([^']*)'|([^,\s][^,]*)""")
_COLLECTIONS = (list, tuple, set, frozenset)


def values_of(attribute: object) -> Values:
    """The values in a cell such as `Tax; employment `, each in one spelling: `3.0` is `3`."""
    return _split(_as_text(attribute))


def factorise(rows: Sequence[Attributes], name: str) -> tuple[Integers, list[Values]]:
    """The distinct cells of one attribute, and for each row the index of its own."""
    texts = [cell if isinstance(cell := row.get(name), str) else _as_text(cell) for row in rows]
    codes, cells = pd.factorize(np.array(texts, dtype=object))
    return codes, [_split(cell) for cell in cells]


def _as_text(attribute: object) -> str:
    if isinstance(attribute, _COLLECTIONS):
        return ";".join(map(str, attribute))
    return "" if attribute is None else str(attribute)


@lru_cache(maxsize=2**16)
def _split(cell: str) -> Values:
    cell = unicodedata.normalize("NFKC", cell).strip()
    if cell[:1] + cell[-1:] in ("[]", "{}"):  # A list, as JSON, Python or PostgreSQL writes one.
        cell = ";".join("".join(match) for match in _LISTED.findall(cell[1:-1]))
    return frozenset(filter(None, map(_spelling, re.split("[;|]", cell))))


def _spelling(value: str) -> str:
    value = " ".join(value.casefold().split())
    if not _NUMBER.fullmatch(value):
        return value
    digits = f"{Decimal(value.replace(',', '.')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
