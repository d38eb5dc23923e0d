"""Turn the HTML that a CMS exports into text, and leave text that only mentions a `<` or an `&` as it is."""

import html
import html.entities
import re

import pyarrow as pa
import pyarrow.compute as pc

from digestlab.files.values import map_distinct, where

# Arrow's regular expressions take linear time, however broken the markup is.
_REST_OF_TAG = r"""(?:[\s/](?:"[^"<]*"|'[^'<]*'|[^<>])*)?>"""
# "The <div> element" and "List<String>" are text. Markup closes a tag, or has one that needs no closing.
_MARKUP = rf"(?i)</[a-z][\w:-]*\s*>|<(?:br|hr|img|p|!--){_REST_OF_TAG}"
_UNSEEN = "(?is)<!--.*?-->|" + "|".join(
    rf"<{name}\b.*?(?:</{name}\s*>|$)" for name in ("script", "style", "head", "noscript", "svg", "template")
)
_BLOCKS = "p|br|hr|div|h[1-6]|li|[uod]l|d[td]|t[rdh]|table|blockquote|pre|figure|figcaption|section|article"
_BREAK = rf"(?i)</?(?:{_BLOCKS}){_REST_OF_TAG}"
_TAG = rf"(?i)</?!?[a-z][\w:-]*{_REST_OF_TAG}"
# Only with its semicolon: a browser would read the "&not" of "Q&notes" as a sign.
_ENTITY = r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,30});"


def as_text(cells: pa.Array) -> pa.Array:
    marked_up = pc.match_substring_regex(cells, _MARKUP)
    stripped = where(marked_up, cells)
    for pattern, replacement in ((_UNSEEN, ""), (_BREAK, "\n"), (_TAG, ""), (r"\s*\n\s*", "\n")):
        stripped = pc.replace_substring_regex(stripped, pattern, replacement)
    cells = pc.coalesce(stripped, cells)
    escaped = where(pc.match_substring_regex(cells, _ENTITY), cells)
    return pc.utf8_trim_whitespace(pc.coalesce(map_distinct(escaped, _unescape, pa.string()), cells))


def _unescape(text: str) -> str:
    def character(entity: re.Match[str]) -> str:
        known = entity[0][1] == "#" or entity[0][1:] in html.entities.html5
        return html.unescape(entity[0]) if known else entity[0]

    return re.sub(_ENTITY, character, text)
