"""A send's events by label and reason, for operators."""

from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from digestlab.database import current_session
from digestlab.jobs.lifecycle import start_job
from digestlab.record.sends import get_send
from digestlab.settings import current_settings
from digestlab.tracking.outcomes import settle
from digestlab.tracking.spool import current_spool
from digestlab.tracking.summary import count_events, latest_sends

SENDS_OFFERED = 52


def index() -> str:
    session = current_session()
    settle(session)
    sends = latest_sends(session, SENDS_OFFERED)
    send = get_send(session, request.args["send"]) if "send" in request.args else next(iter(sends), None)
    return render_template(
        "tracking/index.html",
        sends=sends,
        send=send,
        counts=count_events(session, send) if send else [],
        spooled=current_spool().count(),
        settings=current_settings().tracking,
    )


def relabel() -> ResponseReturnValue:
    session = current_session()
    send = get_send(session, request.form["send"]) if "send" in request.form else None
    job = start_job(
        session,
        "relabel events",
        f"Relabel the events of {send.key if send else 'every send'}",
        next_url=url_for("tracking.index", send=send and send.key),
        send_id=send and send.id,
    )
    return redirect(url_for("jobs.show", job_id=job.id), 303)
