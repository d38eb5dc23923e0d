"""How the cells of a documents file are read: text out of HTML, links that work, and what is published."""

import string
from typing import TYPE_CHECKING
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from digestlab.catalog.markup import as_text
from digestlab.catalog.tables import PUBLISHED
from digestlab.files.columns import Column, ColumnContext, ValueType
from digestlab.files.values import BOOLEAN, KEYWORD, URL, map_distinct, where

if TYPE_CHECKING:
    import pandas as pd

# A redirect has to fit in the 4 KB that nginx allows for an answer's headers.
LONGEST_ESCAPED_URL = 3_500

_PUBLISHED = {"publish", "published", "public", "live", "online", "active", "publié", "publiée", "en ligne"}
_PUBLISHED |= {"publie", "publiee", "actif", "true", "yes", "oui", "1"}
_HIDDEN = {"private", "hidden", "internal", "password", "protected", "password protected", "privé", "privée"}


def from_html(text: ValueType) -> ValueType:
    return ValueType(text.expected, lambda cells, context: text.parse(as_text(cells), context), text.blanks)


def _links(cells: pa.Array, context: ColumnContext) -> pa.Array:
    urls = URL.parse(pc.replace_substring_regex(cells, "&(?:amp|#0*38);", "&"), context)
    unusual = where(pc.invert(pc.string_is_ascii(urls)), urls)
    lengths = map_distinct(unusual, lambda url: len(quote(url, string.punctuation)), pa.int64())
    return where(pc.less_equal(pc.fill_null(lengths, 0), LONGEST_ESCAPED_URL), urls)


def _is_no_no(cells: pa.Array, context: ColumnContext) -> pa.Array:
    """A column headed `published` holds either a date or a yes or no."""
    return where(pc.is_valid(cells), pc.fill_null(BOOLEAN.parse(cells, context), True))


LINK = ValueType(f"{URL.expected}, or {LONGEST_ESCAPED_URL:,} with its accents escaped", _links)

# WordPress and Ghost have a status, Substack has `is_published`, and static sites have `draft`.
STATUS_COLUMNS = (
    Column("status", KEYWORD, aliases=("post status", "publication status", "statut", "état")),
    Column("is_published", ValueType("yes or no", _is_no_no), aliases=("published", "is public", "publié")),
    Column("draft", BOOLEAN, aliases=("is draft", "brouillon")),
    Column("private", BOOLEAN, aliases=("is private", "privé")),
    Column("visibility", KEYWORD, aliases=("visibilité",)),
)


def with_one_status(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Any column that holds a document back wins. A row that says nothing keeps its stored status."""
    given = frame.reindex(columns=[column.name for column in STATUS_COLUMNS]).astype(object)
    flagged = given[["is_published", "draft"]].notna().any(axis=1)
    status = given["status"].mask(given["status"].isin(_PUBLISHED), PUBLISHED)
    status = status.mask(status.isna() & (flagged | given["private"].notna()), PUBLISHED)
    status = status.mask(given["is_published"].isin([False]) | given["draft"].isin([True]), "draft")
    status = status.mask(given["private"].isin([True]) | given["visibility"].isin(_HIDDEN), "private")
    return frame.assign(status=status.astype("str"))
