"""A template's output with gaps in it, so that what users share is rendered and encoded once."""

import re
import secrets
from collections.abc import Mapping

from markupsafe import escape

from digestlab.mail.mime import printable

# No document can hold it by chance or by design.
_MARK = secrets.token_hex(8)
_GAP = re.compile(rf"{_MARK}(\w+?){_MARK}")
_NEEDS_ESCAPING = re.compile("[&<>'\"]")


def gap(name: str) -> str:
    """Stands for a value that the template only prints, with no filter."""
    return f"{_MARK}{name}{_MARK}"


class Stencil:
    """Fill it with `%`: `text` by a dict of strings, and `encoded` by one of quoted-printable bytes."""

    def __init__(self, rendered: str) -> None:
        pieces = list(enumerate(_GAP.split(rendered)))
        self.text = "".join(f"%({piece})s" if n % 2 else piece.replace("%", "%%") for n, piece in pieces)
        self.encoded = b"".join(
            f"%({piece})b".encode() if n % 2 else printable(piece).replace(b"%", b"%%") for n, piece in pieces
        )


def encoded_both_ways(values: Mapping[bytes, str]) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """For the text part, and for the HTML."""
    text, html = {}, {}
    for name, value in values.items():
        text[name] = encoded = printable(value)
        html[name] = printable(escape(value)) if _NEEDS_ESCAPING.search(value) else encoded
    return text, html
