"""How far a new site has come."""

from dataclasses import dataclass

from sqlalchemy import Exists, exists, select
from sqlalchemy.orm import Session

from digestlab.audience.tables import PastEmail, User
from digestlab.catalog.tables import Document, Read
from digestlab.experiments.lookup import all_experiments
from digestlab.experiments.tables import Experiment
from digestlab.mail.server import has_server
from digestlab.record.tables import Send


@dataclass(frozen=True)
class Steps:
    # For each kind of import, whether there is any of it.
    imported: dict[str, bool]
    has_mail_server: bool
    # The newest, started or not.
    experiment: Experiment | None
    has_sent: bool

    @property
    def has_data(self) -> bool:
        """History is welcome, but not needed."""
        return all(self.imported[kind] for kind in ("users", "documents", "reads"))


def steps_taken(session: Session) -> Steps:
    def holds(question: Exists) -> bool:
        return session.execute(select(question)).scalar_one()

    tables = {"users": User, "documents": Document, "reads": Read, "history": PastEmail}
    return Steps(
        imported={kind: holds(exists().select_from(table)) for kind, table in tables.items()},
        has_mail_server=has_server(session),
        experiment=session.scalar(all_experiments().order_by(Experiment.id.desc()).limit(1)),
        has_sent=holds(exists().where(Send.started_at.is_not(None))),
    )
