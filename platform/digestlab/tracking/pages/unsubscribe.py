"""The page behind an email's unsubscribe link, and RFC 8058's one click. Only a POST unsubscribes."""

from contextlib import suppress

from flask import current_app, render_template, request
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import OperationalError

from digestlab.database import close_session, current_session
from digestlab.mail.server import current_sender
from digestlab.tracking.hits import Hit
from digestlab.tracking.links import NO_DELIVERY, current_links
from digestlab.tracking.recorder import Kept
from digestlab.tracking.tables import EventKind
from digestlab.tracking.unsubscribing import addressee_of
from digestlab.web.access import public

LANGUAGES = ("en", "fr")
# Only what is in the database is sure to hold: a worker on another machine can't see this one's spool.
_STATES = {Kept.IN_DATABASE: "done", Kept.ON_DISK: "noted", Kept.NOWHERE: "failed"}


@public
def unsubscribe(token: str) -> ResponseReturnValue:
    public_id = current_links().read_unsubscribe(token)
    if public_id is None:
        return _page("invalid"), 404
    if public_id == NO_DELIVERY:
        return _page("test")
    language, state, parties = None, "ask", {}
    # Mail clients don't try again, so in an outage the request is taken now, and waits in the spool.
    with suppress(OperationalError):
        addressee = addressee_of(current_session(), public_id)
        if addressee is None:
            return _page("invalid"), 404
        user, former = addressee.user, addressee.former
        has_left = former.refused if former else user.unsubscribed_at or user.erased_at
        language, state = user.language, "done" if has_left else "ask"
        sender = current_sender(current_session())
        parties = {"sender": sender.name or sender.address, "address": None if former else user.email}
    close_session()
    if request.method == "POST" and state == "ask":
        recorder = current_app.extensions["tracking"].recorder
        state = _STATES[recorder.record(Hit.now(public_id, EventKind.UNSUBSCRIBE))]
    return _page(state, language, **parties), 503 if state == "failed" else 200


def _page(state: str, language: str | None = None, **parties: str | None) -> str:
    """In the user's language if we have it, and otherwise in their browser's."""
    language = (language or "")[:2]
    if language not in LANGUAGES:
        language = request.accept_languages.best_match(LANGUAGES, "en")
    return render_template("tracking/unsubscribe.html", state=state, language=language, **parties)
