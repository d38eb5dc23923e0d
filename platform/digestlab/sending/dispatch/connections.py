"""A connection is a thread with one connection. It signs and hands over what it is given, and reports."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from digestlab.errors import InputError
from digestlab.mail.addresses import AddressError
from digestlab.mail.mime import Message
from digestlab.mail.transport import Fate, Reply, Transport
from digestlab.sending.content.variants import Composers
from digestlab.sending.dispatch.claims import Claim

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """The connection is free, unless it has met a `fault` and quit. A claim with no reply was not tried."""

    connection: "Connection"
    claim: Claim | None = None
    reply: Reply | None = None
    fault: InputError | None = None


class Connection(threading.Thread):
    def __init__(
        self, connect: Callable[[], Transport], composers: Composers, reports: SimpleQueue[Report]
    ) -> None:
        # Not a daemon: a process that is asked to stop waits until the email in hand is recorded.
        super().__init__(name="connection", daemon=False)
        self._transport, self._composers, self._reports = connect(), composers, reports
        self._claims: SimpleQueue[tuple[Claim, Callable[[], Message]] | None] = SimpleQueue()

    def give(self, claim: Claim) -> None:
        """The caller composes the email: a run of them in one thread takes half the time of one in each."""
        composer = self._composers[claim.route_id]
        # One that fails is composed again by the connection, which reports the fault.
        draft: Callable[[], Message] = partial(composer.message, claim.recipient, claim.digest)
        with suppress(Exception):
            draft = composer.draft(claim.recipient, claim.digest)
        self._claims.put((claim, draft))

    def dismiss(self) -> None:
        self._claims.put(None)

    def run(self) -> None:
        claim = None
        with closing(self._transport):
            try:
                self._transport.open()
                self._reports.put(Report(self))
                while given := self._claims.get():
                    claim, draft = given
                    self._reports.put(Report(self, claim, self._deliver(draft)))
            except InputError as fault:
                self._reports.put(Report(self, claim, fault=fault))
            except Exception as error:
                logger.exception("A connection's thread failed")
                cause = f"Sending failed unexpectedly ({type(error).__name__}). The log has the details."
                self._reports.put(Report(self, claim, Reply(Fate.UNKNOWN, cause), InputError(cause)))

    def _deliver(self, draft: Callable[[], Message]) -> Reply:
        try:
            message = draft()
        except AddressError as error:
            return Reply(Fate.REFUSED, error.message)
        return self._transport.deliver(message)
