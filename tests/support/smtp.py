"""A real SMTP server on loopback, which keeps what it accepts and misbehaves on request."""

import asyncio
import logging
from dataclasses import dataclass
from email import message_from_bytes, policy
from functools import cached_property
from html.parser import HTMLParser

from aiosmtpd.controller import Controller

from tests.support.postgresql import free_port

logging.getLogger("mail.log").setLevel(logging.ERROR)

# What a hook returns to close the connection without a reply.
HANG_UP = object()


class Urls(HTMLParser):
    """The targets of an HTML text's links and images."""

    def __init__(self, html):
        super().__init__()
        self.links, self.images = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        if tag == "a":
            self.links.append(dict(attrs)["href"])
        elif tag == "img":
            self.images.append(dict(attrs)["src"])


@dataclass
class Received:
    """An email, as the standard parser reads it."""

    raw: bytes
    recipient: str = ""
    return_path: str = ""

    @cached_property
    def message(self):
        return message_from_bytes(self.raw, policy=policy.default)

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content()

    @property
    def html(self):
        return self.message.get_body(("html",)).get_content()

    @property
    def links(self):
        """Each once, though an item's title, image and button all lead to it."""
        return list(dict.fromkeys(Urls(self.html).links))

    @property
    def pixels(self):
        return Urls(self.html).images

    @property
    def clicks(self):
        return [link for link in self.links if "/t/c/" in link]

    @property
    def unsubscribe(self):
        return self.message["List-Unsubscribe"].strip("<>")


class MailServer:
    """Use it in a `with` block. Options go to aiosmtpd: `tls_context`, `authenticator`, and so on.

    `on_mail`, `on_recipient` and `on_data` are given the address, and may return a reply such as
    "451 Later", or `HANG_UP`. A message that `on_data` hangs up on is kept, as a real server may have done.
    """

    def __init__(self, hang_up_after=None, seconds=0, pipelining=False, **options):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.hang_up_after, self.seconds, self.pipelining = hang_up_after, seconds, pipelining
        self.received, self.peers = [], set()
        self.most_connections, self._greeted = None, set()
        self.on_mail = self.on_recipient = self.on_data = lambda address: None
        self._options = {"server_hostname": "mail.example.org", "ready_timeout": 30} | options
        self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, **self._options)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    @property
    def recipients(self):
        return sorted(email.recipient for email in self.received)

    def to(self, address):
        """The latest email to this address."""
        return next(email for email in reversed(self.received) if email.recipient == address)

    async def handle_EHLO(self, server, session, envelope, hostname, responses):  # noqa: N802
        self._greeted = {each for each in self._greeted if each.transport} - {server}
        if len(self._greeted) == self.most_connections:
            return [self._answer(server, HANG_UP)]
        self._greeted.add(server)
        session.host_name = hostname
        return [responses[0], *["250-PIPELINING"] * self.pipelining, *responses[1:]]

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        spent = getattr(session, "accepted", 0) == self.hang_up_after
        if reply := HANG_UP if spent else self.on_mail(address):
            return self._answer(server, reply)
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if reply := self.on_recipient(address):
            return self._answer(server, reply)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        await asyncio.sleep(self.seconds)
        (address,) = envelope.rcpt_tos
        reply = self.on_data(address)
        if reply in (None, HANG_UP):
            self.received.append(Received(envelope.original_content, address, envelope.mail_from))
            self.peers.add(session.peer)
            session.accepted = getattr(session, "accepted", 0) + 1
        return self._answer(server, reply or "250 OK")

    def _answer(self, server, reply):
        if reply is HANG_UP:
            server.transport.abort()
            return "421 Gone"
        return reply
