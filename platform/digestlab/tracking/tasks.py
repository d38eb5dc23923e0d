from sqlalchemy.orm import Session

from digestlab.jobs.registry import chore, task
from digestlab.progress import Progress
from digestlab.record.tables import Send
from digestlab.tracking.outcomes import relabel, settle
from digestlab.tracking.retention import expire_events

chore(seconds=15)(settle)
chore(seconds=6 * 3600)(expire_events)


@task("relabel events")
def relabel_events(session: Session, progress: Progress, send_id: int | None) -> None:
    relabel(session, session.get_one(Send, send_id) if send_id else None, progress)
