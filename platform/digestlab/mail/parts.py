"""Read the parts of an email that some other program wrote, however badly."""

import re
from contextlib import suppress
from email.iterators import typed_subpart_iterator
from email.message import Message
from html import unescape

_STYLE = re.compile(r"(?is)<style.{0,20000}?</style>")
_TAG = re.compile(r"<[^<>@]*>")


def header_of(message: Message, name: str) -> str:
    return str(message.get(name, ""))


def blocks_of(message: Message, subtype: str) -> list[Message]:
    """The groups of fields in a report's machine-readable parts."""
    parts = typed_subpart_iterator(message, "message", subtype)
    return [block for part in parts for block in part.walk() if block is not part]


def text_of(part: Message) -> str:
    text = str(part.get_payload())
    if text.isascii() and isinstance(payload := part.get_payload(decode=True), bytes):
        text = payload.decode(errors="replace")
        with suppress(LookupError, ValueError):
            text = payload.decode(part.get_content_charset("utf-8"), errors="replace")
    if part.get_content_subtype() == "html":
        return unescape(_TAG.sub(" ", _STYLE.sub("", text)))
    return text
