from sqlalchemy import select
from sqlalchemy.orm import Session

from digestlab.jobs.registry import chore, isolated
from digestlab.metrics.packs import pack
from digestlab.metrics.tables import TeamMetric


@chore(seconds=300)
def pack_conversions(session: Session) -> None:
    for name in session.scalars(select(TeamMetric.conversion).distinct()).all():
        with isolated(session, f"Packing the conversions “{name}”"):
            pack(session, name)
