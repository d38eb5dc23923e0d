"""A week of the demo: a real send on a simulated clock, then the readers' requests to the real routes."""

from collections.abc import Iterator, Sequence
from contextvars import Context
from datetime import datetime, timedelta
from random import Random

from flask import current_app
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.demo.corpus import MadeUpDocument
from digestlab.demo.inbox import read_letter
from digestlab.demo.readers import Reader, Visit
from digestlab.mail.outbox import outbox_folder
from digestlab.progress import Progress
from digestlab.sending.dispatch.driver import run_send
from digestlab.tracking.outcomes import settle


class World:
    def __init__(
        self, readers: Sequence[Reader], corpus: Sequence[MadeUpDocument], start: datetime, seed: int
    ) -> None:
        self._readers = {reader.email: reader for reader in readers}
        self._topic_of = {document.title: document.topic for document in corpus}
        self._seed = seed
        self._client = current_app.test_client(use_cookies=False)
        clock.stop_at(start)

    def live_a_week(self, session: Session, progress: Progress, until: datetime) -> None:
        """Send now, and move the clock on by a week, but no further than `until`."""
        sent_at = clock.now()
        key, end = f"{sent_at:%G-w%V}", min(sent_at + timedelta(weeks=1), until)
        progress(f"Sending {key} to the outbox")
        run_send(session, key, None)
        visits = sorted(visit for visit in self._visits(key, sent_at) if visit.at < end)
        for done, visit in enumerate(visits):
            progress(f"Simulated readers open {key}", done, len(visits))
            clock.stop_at(visit.at)
            Context().run(self._request, visit)  # In its own context, a request has its own session.
        clock.stop_at(end)
        settle(session)

    def _request(self, visit: Visit) -> None:
        self._client.open(visit.url, method=visit.method, headers={"User-Agent": visit.user_agent})

    def _visits(self, key: str, sent_at: datetime) -> Iterator[Visit]:
        for path in outbox_folder(key).glob("*.eml"):
            letter = read_letter(path.read_bytes())
            reader = self._readers[letter.recipient]
            # The outbox has no order, so each email gets dice of its own.
            dice = Random(f"{self._seed} {reader.user_id} {key}")
            yield from reader.visits(letter, self._topic_of, sent_at, dice)
