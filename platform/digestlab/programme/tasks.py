from sqlalchemy.orm import Session

from digestlab.jobs.registry import chore, isolated
from digestlab.programme.tallies import stale_sends, tally
from digestlab.tracking.outcomes import settle


@chore(seconds=300)
def tally_sends(session: Session) -> None:
    settle(session)
    for send in stale_sends(session):
        with isolated(session, f"Counting the send {send.key}"):
            tally(session, send)
