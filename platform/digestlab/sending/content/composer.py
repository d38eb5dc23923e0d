"""Turn a user's digest into an email. What emails share is worked out once: templates, titles, excerpts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from uuid import UUID

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.catalog.tables import Document
from digestlab.errors import InputError
from digestlab.mail.mime import DELIVERY_HEADER, Content, Message, MessageWriter, one_line
from digestlab.mail.server import current_postal_address, current_sender
from digestlab.record.tables import Delivery
from digestlab.sending.content.templates import Templates
from digestlab.settings import current_settings
from digestlab.tracking.links import current_links

EXCERPT_LENGTH = 160
# The name under which providers hand the delivery's id back in their webhooks.
PROVIDER_VARIABLE = "digestlab_delivery"

_DOCUMENTS_A_QUERY = 10_000


@dataclass(frozen=True)
class Digest:
    """The fields are the delivery's columns of the same names."""

    items: list[int]
    padded: int = 0
    teams: str | None = None
    quotation: str | None = None
    quotation_author: str | None = None
    pinned: int = 0
    because: list[int | None] | None = None

    @classmethod
    def of(cls, delivery: Any) -> Self:
        """From a delivery, or a row with its `DIGEST_COLUMNS`."""
        return cls(*[getattr(delivery, name) for name in cls.__match_args__])


DIGEST_COLUMNS = [getattr(Delivery, name) for name in Digest.__match_args__]


@dataclass(frozen=True)
class Recipient:
    public_id: UUID  # Of the delivery.
    address: str
    language: str | None
    tracked: bool


class Item(NamedTuple):
    """One recommendation, as templates and exports see it."""

    position: int
    url: str
    document_id: str
    title: str
    excerpt: str
    topic: str


class Composer:
    """`load` a digest's documents first. After that, any thread may compose it."""

    def __init__(self, session: Session) -> None:
        settings, sender = current_settings().mail, current_sender(session)
        self._sender_name = sender.name or sender.domain
        self._postal_address = current_postal_address(session)
        self._templates = Templates(settings)
        self._writer = MessageWriter(sender, settings)
        self._links = current_links()
        self._documents: dict[int, Item] = {}

    def load(self, session: Session, digests: Iterable[Digest]) -> None:
        missing = list({item for digest in digests for item in digest.items if item not in self._documents})
        for start in range(0, len(missing), _DOCUMENTS_A_QUERY):
            opening = func.substr(Document.body, 1, 3 * EXCERPT_LENGTH)
            query = select(Document.id, Document.url, Document.key, Document.title, opening, Document.topic)
            rows = session.execute(query.where(Document.id.in_(missing[start : start + _DOCUMENTS_A_QUERY])))
            for document_id, url, key, title, body, topic in rows:
                self._documents[document_id] = Item(
                    0, url, key, one_line(title), _excerpt(body or ""), topic or ""
                )

    def message(self, recipient: Recipient, digest: Digest) -> Message:
        headers = self.unsubscribe_headers(recipient) | _identifying_headers(recipient.public_id)
        return self._writer.write(
            recipient.public_id, recipient.address, self.content(recipient, digest), headers
        )

    def content(self, recipient: Recipient, digest: Digest) -> Content:
        unsubscribe_url = self.unsubscribe_url(recipient)
        values = {
            "sender": self._sender_name,
            "postal_address": self._postal_address,
            "items": self.items(recipient, digest),
            "quotation": digest.quotation,
            "author": digest.quotation_author,
            "pixel_url": self.pixel_url(recipient),
            "unsubscribe_url": unsubscribe_url,
        }
        content = self._templates.render(recipient.language, values)
        token = unsubscribe_url.rpartition("/")[2]
        if token not in content.text or token not in content.html:
            raise InputError("digest.html and digest.txt must both show {{ unsubscribe_url }}.")
        return content

    def items(self, recipient: Recipient, digest: Digest) -> list[Item]:
        items = []
        for position, document_id in enumerate(digest.items, 1):
            _, url, *description = self._documents[document_id]
            link = self._links.click(recipient.public_id, position, url) if recipient.tracked else url
            items.append(Item(position, link, *description))
        return items

    def pixel_url(self, recipient: Recipient) -> str | None:
        return self._links.pixel(recipient.public_id) if recipient.tracked else None

    def unsubscribe_url(self, recipient: Recipient) -> str:
        return self._links.unsubscribe(recipient.public_id)

    def unsubscribe_headers(self, recipient: Recipient) -> dict[str, str]:
        """One-click unsubscribe, RFC 8058."""
        return {
            "List-Unsubscribe": f"<{self.unsubscribe_url(recipient)}>",
            "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
        }

    def bulk(self, digest: Digest) -> int:
        """Grows with the size of the email, and costs far less than composing it."""
        items = (self._documents[document_id] for document_id in digest.items)
        return sum([len(item.url) + len(item.title) + len(item.excerpt) for item in items])


def _identifying_headers(public_id: UUID) -> dict[str, str]:
    """Our own header, which Amazon SES reports, and what SendGrid, Mailgun and Postmark each report."""
    name = str(public_id)
    variables = f'{{"{PROVIDER_VARIABLE}": "{name}"}}'
    return {
        DELIVERY_HEADER: name,
        "X-SMTPAPI": f'{{"unique_args": {variables}}}',
        "X-Mailgun-Variables": variables,
        f"X-PM-Metadata-{PROVIDER_VARIABLE}": name,
    }


def _excerpt(body: str) -> str:
    text = one_line(body)
    if len(text) <= EXCERPT_LENGTH:
        return text
    return text[:EXCERPT_LENGTH].rsplit(" ", 1)[0].rstrip(" ,;:.") + "…"
