from datetime import datetime, time
from enum import StrEnum
from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false, text
from sqlalchemy.orm import Mapped, mapped_column

from digestlab.database.columns import Base, BigId
from digestlab.mail.refusals import Reason

# The id of the only row in a table that holds a setting.
ONLY_ROW = 1


class SendState(StrEnum):
    PREPARING = "preparing"
    READY = "ready"
    HELD = "held"
    SENDING = "sending"
    PAUSED = "paused"
    EXPORTED = "exported"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Channel(StrEnum):
    SMTP = "smtp"
    OUTBOX = "outbox"
    EXPORT = "export"


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"


class Review(StrEnum):
    HELD = "held"
    CONFIRMED = "confirmed"


class SpikeKind(StrEnum):
    BOUNCES = "bounces"
    COMPLAINTS = "complaints"


class Send(Base):
    __tablename__ = "sends"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    state: Mapped[SendState] = mapped_column(default=SendState.PREPARING)
    # Why the send is held, has failed, or is blocked for now.
    reason: Mapped[str | None]
    as_of: Mapped[datetime]
    # Whether an operator chose `as_of`. If not, it moves to the present when the lists are made again.
    replay: Mapped[bool] = mapped_column(default=False)
    attribution_days: Mapped[float]
    # What the lists were made under. If that has changed by the start, they are made again.
    premises: Mapped[dict[str, Any] | None]
    # Changes with each block of lists that is stored, so that of two processes only one stores it.
    revision: Mapped[int] = mapped_column(default=0)
    # The last user whose list is stored.
    prepared_through: Mapped[int] = mapped_column(default=0)
    # A `Summary` of the lists, as JSON.
    summary: Mapped[dict[str, Any]] = mapped_column(server_default=text("'{}'"))
    # Fixed at the start, so that a machine with other settings can't divert part of the mail.
    channel: Mapped[Channel | None]
    # A link as the process that started it makes them. A worker that would make others takes no part.
    sample_link: Mapped[str | None]
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    # When its lists were finished, or its mail last moved.
    active_at: Mapped[datetime | None]
    # Since when no mail could leave, in seconds of real time since 1970.
    blocked_since: Mapped[float | None]
    # When the last email left. The send's attribution window closes `attribution_days` later.
    finished_at: Mapped[datetime | None]
    # A report has changed when its emails left, so tracking must label their events again.
    retimed: Mapped[bool] = mapped_column(server_default=false())

    @property
    def awaits_start(self) -> bool:
        return self.started_at is None and self.state in (SendState.READY, SendState.HELD)


class ExperimentSend(Base):
    """A send that counts for an experiment. It has this row once its mail starts to leave."""

    __tablename__ = "experiment_sends"
    __table_args__ = (UniqueConstraint("experiment_id", "number"),)

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    send_id: Mapped[int] = mapped_column(ForeignKey("sends.id"), primary_key=True)
    number: Mapped[int]  # From 1.


class Delivery(Base):
    __tablename__ = "deliveries"
    __table_args__ = (UniqueConstraint("user_id", "send_id"), Index(None, "send_id", "state", "id"))

    id: Mapped[int] = mapped_column(BigId, primary_key=True)
    # What links name it by. A restored backup reuses serial ids, and would credit the wrong email.
    public_id: Mapped[UUID] = mapped_column(unique=True)
    send_id: Mapped[int] = mapped_column(ForeignKey("sends.id"))
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    # Null for a user in no experiment.
    arm_id: Mapped[int | None] = mapped_column(ForeignKey("arms.id"))
    state: Mapped[DeliveryState] = mapped_column(server_default=DeliveryState.PENDING.value)
    # Whether the email has a pixel and tracked links.
    tracked: Mapped[bool]
    # Document ids, best first. The last `padded` of them come from the popular-and-recent list.
    items: Mapped[list[int]]
    padded: Mapped[int] = mapped_column(server_default="0")
    # When interleaving, a letter for each item: `a` or `b` for the arm that picked it, `-` for neither.
    teams: Mapped[str | None]
    quotation: Mapped[str | None]
    quotation_author: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(server_default="0")
    # Pending, it is not tried before this. Sending, it counts as abandoned after this.
    # In seconds of real time since 1970, which setting the app's clock doesn't move.
    wait_until: Mapped[float] = mapped_column(server_default="0")
    # Set before the message goes, so an unknown delivery has one and no event comes before it.
    sent_at: Mapped[datetime | None]
    # Why it failed, was skipped or was put off, with no address in it.
    error: Mapped[str | None]


class Refusal(Base):
    """Why a server, or its reader, refused an email."""

    __tablename__ = "refused_emails"
    __table_args__ = (UniqueConstraint("user_id", "send_id", "reason"), Index(None, "send_id", "review"))

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    # The user's at the time.
    address: Mapped[str]
    # Null when a provider names an address that had no digest lately.
    send_id: Mapped[int | None] = mapped_column(ForeignKey("sends.id"))
    reason: Mapped[Reason]
    # The server's words, with no address in them.
    account: Mapped[str]
    # The entry that it caused, while that is on the list.
    suppression_id: Mapped[int | None] = mapped_column(
        ForeignKey("suppressions.id", ondelete="SET NULL"), index=True
    )
    # Set when it is part of a surge.
    review: Mapped[Review | None]
    created_at: Mapped[datetime]


class Spike(Base):
    """The share of a send's emails that had bounced, or drawn a complaint, when the admins were last told."""

    __tablename__ = "spikes"

    send_id: Mapped[int] = mapped_column(ForeignKey("sends.id"), primary_key=True)
    kind: Mapped[SpikeKind] = mapped_column(primary_key=True)
    share: Mapped[float]


class SavedServer(Base):
    """The mail server that an admin set up in the browser."""

    __tablename__ = "mail_server"

    id: Mapped[int] = mapped_column(primary_key=True)
    # A Fernet token under the secret key, since the URL holds the password.
    sealed_url: Mapped[str]
    sender: Mapped[str]
    postal_address: Mapped[str] = mapped_column(server_default="")


class Pace(Base):
    """The rate limit's state, which all workers share."""

    __tablename__ = "mail_pace"

    id: Mapped[int] = mapped_column(primary_key=True)
    # The allowance is used up to this moment, in seconds of real time since 1970.
    spent_until: Mapped[float]


class Schedule(Base):
    __tablename__ = "schedule"

    id: Mapped[int] = mapped_column(primary_key=True)
    weekday: Mapped[int]  # Monday is 0.
    local_time: Mapped[time]
    time_zone: Mapped[str]
    next_at: Mapped[datetime]


class Alert(Base):
    __tablename__ = "alerts"

    key: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str]
    text: Mapped[str]
    created_at: Mapped[datetime]
    mailed_at: Mapped[datetime | None]
