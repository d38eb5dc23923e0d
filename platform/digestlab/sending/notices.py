"""Single emails that belong to no send: tests and alerts."""

from collections.abc import Mapping
from contextlib import closing
from uuid import uuid4

from sqlalchemy.orm import Session

from digestlab.sending.addresses import Sender
from digestlab.sending.mime import Content, MessageWriter
from digestlab.sending.outbox import NOTICES, OutboxTransport, outbox_folder
from digestlab.sending.server import Server, current_sender, current_server
from digestlab.sending.smtp import SmtpTransport
from digestlab.sending.transport import Reply
from digestlab.settings import current_settings


def mail_notice(session: Session, address: str, content: Content, headers: Mapping[str, str]) -> Reply:
    return mail_through(current_server(session), current_sender(session), address, content, headers)


def mail_through(
    server: Server | None, sender: Sender, address: str, content: Content, headers: Mapping[str, str]
) -> Reply:
    settings = current_settings().mail
    message = MessageWriter(sender, settings).write(uuid4(), address, content, headers)
    transport = (
        SmtpTransport(server, settings, sender.domain) if server else OutboxTransport(outbox_folder(NOTICES))
    )
    with closing(transport):
        transport.open()
        return transport.deliver(message)
