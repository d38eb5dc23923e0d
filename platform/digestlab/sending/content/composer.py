"""Turn a user's digest into an email. What emails share is worked out once: templates, titles, excerpts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self
from uuid import UUID

from sqlalchemy.orm import Session

from digestlab.mail.mime import DELIVERY_HEADER, Content, Message, MessageWriter, one_line
from digestlab.mail.server import current_postal_address, current_sender
from digestlab.mail.templates import read_folder
from digestlab.newsletters.lookup import title_of
from digestlab.newsletters.settings import current_newsletter
from digestlab.record.tables import Delivery
from digestlab.sending.content.items import Attributes, Item, Shelf
from digestlab.sending.content.templates import Templates
from digestlab.sending.content.utm import utm_tags
from digestlab.settings import current_settings
from digestlab.tracking.links import current_links

# The name under which providers hand the delivery's id back in their webhooks.
PROVIDER_VARIABLE = "digestlab_delivery"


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
    explored: int | None = None
    propensity: float | None = None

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
    attributes: Mapping[str, Any] = field(default_factory=dict)


class Composer:
    """Makes one variant of the email, under the settings in force when it is built.

    `load` a digest's documents first. After that, any thread may compose it.
    """

    def __init__(
        self,
        session: Session,
        send_key: str | None = None,
        arm_name: str | None = None,
        files: Mapping[str, str] | None = None,
    ) -> None:
        """`files`, by name, stand in for the folder `mail.templates`."""
        settings, sender = current_settings(), current_sender(session)
        self.sender = replace(sender, name=one_line(settings.email.sender_name) or sender.name)
        if files is None:
            files = read_folder(settings.mail.templates) if settings.mail.templates else {}
        name, newsletter = self.sender.name or sender.domain, current_newsletter(session)
        shared = {
            "sender": name,
            "postal_address": current_postal_address(session),
            "newsletter": Attributes({"key": newsletter.key, "title": title_of(newsletter) or name}),
        }
        self.templates = Templates(files, settings, shared)
        self.shelf = Shelf(settings.email, utm_tags(settings.email, send_key, arm_name))
        self._writer = MessageWriter(self.sender, settings.mail)
        self._links = current_links()

    def load(self, session: Session, digests: Iterable[Digest]) -> None:
        items, reasons = set[int](), set[int | None]()
        for digest in digests:
            items.update(digest.items)
            reasons.update(digest.because or ())
        self.shelf.load(session, items, reasons)

    def message(self, recipient: Recipient, digest: Digest) -> Message:
        return self.draft(recipient, digest)()

    def draft(self, recipient: Recipient, digest: Digest) -> Callable[[], Message]:
        """All but the last step, whose DKIM signature other threads can make at the same time."""
        values = self._values(recipient, digest)
        headers = _unsubscribe_headers(values["unsubscribe_url"]) | _identifying_headers(recipient.public_id)
        content = self.templates.encode(recipient.language, values)
        return partial(self._writer.write, recipient.public_id, recipient.address, content, headers)

    def content(self, recipient: Recipient, digest: Digest) -> Content:
        return self.templates.render(recipient.language, self._values(recipient, digest))

    def _values(self, recipient: Recipient, digest: Digest) -> dict[str, Any]:
        user = {**recipient.attributes, "email": recipient.address, "language": recipient.language}
        return {
            "user": Attributes(user),
            "items": self.items(recipient, digest),
            "quotation": digest.quotation,
            "author": digest.quotation_author,
            "pixel_url": self.pixel_url(recipient),
            "unsubscribe_url": self.unsubscribe_url(recipient),
            "preferences_url": self.preferences_url(recipient),
        }

    def items(self, recipient: Recipient, digest: Digest) -> list[Item]:
        items, because = [], digest.because or ()
        for index, document_id in enumerate(digest.items):
            item = self.shelf.items[document_id]
            url = (
                self._links.click(recipient.public_id, index + 1, item.url) if recipient.tracked else item.url
            )
            reason = self.shelf.reasons[because[index]] if index < len(because) else ""
            items.append(Item._make((index + 1, url, reason, bool(digest.pinned >> index & 1), *item[4:])))
        return items

    def preferences_url(self, recipient: Recipient) -> str:
        return self._links.preferences(recipient.public_id)

    def pixel_url(self, recipient: Recipient) -> str | None:
        return self._links.pixel(recipient.public_id) if recipient.tracked else None

    def unsubscribe_url(self, recipient: Recipient) -> str:
        return self._links.unsubscribe(recipient.public_id)

    def unsubscribe_headers(self, recipient: Recipient) -> dict[str, str]:
        return _unsubscribe_headers(self.unsubscribe_url(recipient))

    def bulk(self, digest: Digest) -> int:
        """Grows with the size of the email, and costs far less than composing it."""
        return sum(map(self.shelf.sizes.__getitem__, digest.items))


def _unsubscribe_headers(url: str) -> dict[str, str]:
    """One-click unsubscribe, RFC 8058."""
    return {"List-Unsubscribe": f"<{url}>", "List-Unsubscribe-Post": "List-Unsubscribe=One-Click"}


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
