"""A send as a table, for a team that mails it through its own provider.

Its deliveries are unknown from the export on, until the team reports them back or an event shows that one
arrived.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from digestlab.audience.tables import User
from digestlab.audience.users import is_mailable, is_trackable
from digestlab.errors import ConflictError
from digestlab.files.writers import ColumnTypes
from digestlab.progress import Progress, silent
from digestlab.record.tables import Channel, Delivery, DeliveryState, Send
from digestlab.sending.content.composer import Composer, Digest, Recipient
from digestlab.sending.dispatch.claims import NO_LONGER_MAILABLE
from digestlab.sending.dispatch.control import changing
from digestlab.sending.dispatch.driver import prepare_and_start
from digestlab.sending.lists.summary import Summary

_COLUMNS = (
    *("send", "user_id", "email", "language", "delivery_id", "experiment", "arm", "subject"),
    *("quotation", "quotation_author", "pixel_url", "unsubscribe_url"),
)
_ITEM_COLUMNS = ("document_id", "title", "excerpt", "url")
_ROWS_A_QUERY = 2_000


def hand_over(session: Session, send: Send, progress: Progress = silent) -> None:
    """Prepare the send if need be, and start it as an export. Safe to repeat."""
    prepare_and_start(session, send, Channel.EXPORT, progress)
    require_exported(send)
    waiting = update(Delivery).filter_by(send_id=send.id, state=DeliveryState.PENDING)
    with changing(session, send):
        mailable = waiting.where(User.id == Delivery.user_id, is_mailable())
        connection = session.connection()
        connection.execute(
            mailable.values(state=DeliveryState.UNKNOWN, tracked=is_trackable(), sent_at=send.started_at)
        )
        connection.execute(waiting.values(state=DeliveryState.SKIPPED, error=NO_LONGER_MAILABLE))


def require_exported(send: Send) -> None:
    if send.channel is not Channel.EXPORT:
        advice = "Digestlab mails it itself" if send.channel else "it has not been handed over yet"
        raise ConflictError(f"“{send.key}” is not an exported send: {advice}.")


def export_columns(send: Send) -> ColumnTypes:
    positions = range(1, Summary.model_validate(send.summary).longest_list + 1)
    return dict.fromkeys([*_COLUMNS, *(f"item_{n}_{name}" for n in positions for name in _ITEM_COLUMNS)], str)


def export_rows(session: Session, send: Send, plain_links: bool = False) -> Iterator[Sequence[Any]]:
    """The emails not known to have gone, for the users who may still be mailed, in sending order.

    With `plain_links` the items' URLs are the documents' own, and clicks are for the provider to report.
    """
    composer, summary, width = (
        Composer(session),
        Summary.model_validate(send.summary),
        len(export_columns(send)),
    )
    tracked = (Delivery.tracked & is_trackable()).label("tracked")
    query = (
        select(Delivery.id, Delivery.public_id, Delivery.arm_id, User.key, User.email, User.language, tracked)
        .add_columns(Delivery.items, Delivery.quotation, Delivery.quotation_author)
        .join(User, User.id == Delivery.user_id)
        .where(Delivery.send_id == send.id, Delivery.state == DeliveryState.UNKNOWN, is_mailable())
        .order_by(Delivery.id)
        .limit(_ROWS_A_QUERY)
    )
    last = 0
    while rows := session.execute(query.where(Delivery.id > last)).all():
        digests = [
            Digest(row.items, quotation=row.quotation, quotation_author=row.quotation_author) for row in rows
        ]
        composer.load(session, digests)
        for row, digest in zip(rows, digests, strict=True):
            recipient = Recipient(row.public_id, row.email, row.language, row.tracked)
            arm = summary.by_arm[row.arm_id or 0]
            cells = [
                *(send.key, row.key, row.email, row.language, str(row.public_id), arm.experiment, arm.arm),
                *(composer.content(recipient, digest).subject, digest.quotation, digest.quotation_author),
                *(composer.pixel_url(recipient), composer.unsubscribe_url(recipient)),
                *(
                    getattr(item, name)
                    for item in composer.items(
                        replace(recipient, tracked=row.tracked and not plain_links), digest
                    )
                    for name in _ITEM_COLUMNS
                ),
            ]
            yield cells + [None] * (width - len(cells))
        last = rows[-1].id
