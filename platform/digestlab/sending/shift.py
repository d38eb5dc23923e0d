"""One process's turn at a send: open connections, keep each supplied, and stop when nothing more is due."""

import logging
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from math import ceil
from queue import Empty, SimpleQueue

from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session

from digestlab.errors import InputError
from digestlab.sending import brakes
from digestlab.sending.channels import transports
from digestlab.sending.composing import Composer
from digestlab.sending.couriers import Courier, Report
from digestlab.sending.ledger import LEASE_SECONDS, Claim, Grant, Ledger
from digestlab.sending.signals import stop_deferred
from digestlab.sending.tables import Send, SpikeKind
from digestlab.sending.transport import Fate, Reply
from digestlab.sending.watching import Watcher
from digestlab.settings import current_settings

# After this long a shift ends. The next one goes back for what was put off, and opens lost connections again.
SHIFT_SECONDS = 60
EMAILS_WORTH_A_CONNECTION = 8
_TICK_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    replies: int = 0
    # Of emails at their first try: all that were refused, and those since one was accepted.
    refused: int = 0
    refused_in_a_row: int = 0
    # The last thing that made a connection quit.
    fault: InputError | None = None


class Shift:
    """Its session is its own, on a connection that it keeps: a trip to the pool costs as much as a query."""

    def __init__(self, session: Session, send: Send, stopped_arms: Collection[int], watcher: Watcher) -> None:
        self._session, self._send, self._watcher = session, send, watcher
        self._settings = current_settings().mail
        self._ledger = Ledger(session, send, stopped_arms)
        self._reports: SimpleQueue[Report] = SimpleQueue()
        self._couriers: set[Courier] = set()
        self._free: list[Courier] = []
        # Each claim on a connection, with the time its lease was last renewed.
        self._under_way: dict[int, float] = {}
        self._finished: list[tuple[Claim, Reply | None]] = []
        self._tally = Tally()
        self._ends_at = time.monotonic() + SHIFT_SECONDS

    def work(self) -> Tally:
        due = self._ledger.count_due(self._settings.connections * EMAILS_WORTH_A_CONNECTION)
        if not due or not threading.main_thread().is_alive():
            return self._tally
        self._composer = Composer(self._session)
        self._tolerated = brakes.tolerated_share(self._session, self._send, SpikeKind.BOUNCES)
        connect = transports(self._session, self._send)
        count = ceil(due / EMAILS_WORTH_A_CONNECTION)
        hired = [Courier(connect, self._composer, self._reports) for _ in range(count)]
        with stop_deferred() as signals:
            try:
                for courier in hired:
                    courier.start()
                    self._couriers.add(courier)
                self._supply(signals)
            finally:
                for courier in hired:
                    courier.dismiss()
            for courier in hired:
                courier.join()
        return self._tally

    def _supply(self, signals: list[int]) -> None:
        while self._couriers:
            self._listen()
            ending = signals or time.monotonic() > self._ends_at or not threading.main_thread().is_alive()
            grant = self._exchange(0 if ending else len(self._free))
            for claim in grant.claims:
                self._under_way[claim.delivery_id] = time.monotonic()
                self._free.pop().give(claim)
            if grant.last:
                self._ends_at = 0
            while ending and self._free:
                self._couriers.remove(courier := self._free.pop())
                courier.dismiss()
            self._watcher.look()

    def _listen(self) -> None:
        """Wait for one report, unless there is work to do without it, and take all that came with it."""
        wait = _TICK_SECONDS
        if self._free:
            wait = min(wait, max(0.02, 0.5 / self._ledger.rate)) if self._ledger.rate and self._ends_at else 0
        try:
            self._note(self._reports.get(timeout=wait))
            while True:
                self._note(self._reports.get_nowait())
        except Empty:
            return

    def _note(self, report: Report) -> None:
        if report.claim:
            self._under_way.pop(report.claim.delivery_id, None)
            self._finished.append((report.claim, report.reply))
        if report.fault:
            self._tally.fault = report.fault
            self._couriers.discard(report.courier)
        else:
            self._tally.replies += report.reply is not None
            self._free.append(report.courier)
        if report.claim and report.reply:
            self._count(report.claim, report.reply)

    def _count(self, claim: Claim, reply: Reply) -> None:
        """Many refusals end the shift early, so that the brakes get their look at the whole send."""
        tally = self._tally
        if reply.fate is Fate.ACCEPTED:
            tally.refused_in_a_row = 0
        elif reply.fate is Fate.REFUSED and reply.cause and claim.attempt == 1:
            tally.refused += 1
            tally.refused_in_a_row += 1
            many = max(brakes.FEWEST[SpikeKind.BOUNCES], self._tolerated * tally.replies)
            if tally.refused_in_a_row == brakes.REFUSALS_IN_A_ROW or tally.refused > many:
                self._ends_at = 0

    def _exchange(self, wanted: int) -> Grant:
        """While the database is away, no mail leaves, and the replies in hand wait to be recorded."""
        now = time.monotonic()
        slow = [claim for claim, renewed in self._under_way.items() if now - renewed > LEASE_SECONDS / 4]
        tried: list[Grant] = []
        while True:
            try:
                for doubtful in tried:
                    self._ledger.take_back(doubtful)
                tried.append(grant := self._ledger.exchange(self._finished, slow, wanted))
                self._composer.load(self._session, [claim.digest for claim in grant.claims])
                self._session.commit()
            except DBAPIError as error:
                self._session.rollback()
                if not is_passing(error) or time.monotonic() - now > self._settings.outage_seconds:
                    raise
                logger.warning("Sending waits for the database: %s", error.orig)
                time.sleep(_TICK_SECONDS)
            else:
                self._finished.clear()
                self._under_way.update(dict.fromkeys(slow, now))
                return grant


def is_passing(error: DBAPIError) -> bool:
    return isinstance(error, OperationalError) or error.connection_invalidated
