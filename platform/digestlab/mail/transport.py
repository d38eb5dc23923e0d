"""What a message leaves through, and what can become of it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from digestlab.errors import InputError
from digestlab.mail.mime import Message
from digestlab.mail.refusals import Reason


class Fate(Enum):
    ACCEPTED = auto()
    # It has surely not gone, and may go later.
    DEFERRED = auto()
    REFUSED = auto()
    # The whole message was handed over, and no answer came.
    UNKNOWN = auto()


@dataclass(frozen=True)
class Reply:
    fate: Fate
    reason: str | None = None
    # What the server's words mean, if it turned the message down.
    cause: Reason | None = None


class TransportError(InputError):
    """No message can leave, whoever it is for. The one in hand has not gone."""


class MisconfiguredError(TransportError):
    """Waiting won't help: a login, a certificate or the sender is wrong, or a quota is used up."""


class Transport(Protocol):
    """One connection, for one thread. `open` and `deliver` raise `TransportError`."""

    def open(self) -> None: ...

    def deliver(self, message: Message) -> Reply: ...

    def close(self) -> None: ...
