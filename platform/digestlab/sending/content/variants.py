"""One composer for each treatment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy.orm import Session

from digestlab.experiments.routing import Route
from digestlab.experiments.tables import StoredRoute
from digestlab.experiments.treatments import Treatment
from digestlab.newsletters.settings import settings_of
from digestlab.record.tables import Send
from digestlab.sending.content.composer import Composer, Digest


def composer_for(
    session: Session, treatment: Treatment, send_key: str | None = None, arm_names: Sequence[str] = ()
) -> Composer:
    with treatment.in_force():
        return Composer(session, send_key, ".".join(arm_names) or None, treatment.files)


class Composers(dict[int | None, Composer]):
    """A send's, by their routes' ids. After `load`, any thread may use one."""

    def __init__(self, session: Session, send: Send, route_ids: Iterable[int] = ()) -> None:
        """Those of `route_ids` are built now, so that a faulty template is met before any claim."""
        self._session, self._send = session, send
        for route_id in (None, *route_ids):
            self._build(route_id)

    def load(self, digests: Iterable[tuple[int | None, Digest]]) -> None:
        by_route = defaultdict(list)
        for route_id, digest in digests:
            by_route[route_id].append(digest)
        for route_id, own in by_route.items():
            if route_id not in self:
                self._build(route_id)
            self[route_id].load(self._session, own)

    def _build(self, route_id: int | None) -> None:
        treatment, names = Treatment(), []
        if route_id:
            stored = self._session.get_one(StoredRoute, route_id)
            treatment, names = (
                stored.treatment,
                [arm.name for arm in Route(tuple(stored.arms), stored.treatment).shown_arms],
            )
        with settings_of(self._send.newsletter):
            self[route_id] = composer_for(self._session, treatment, self._send.key, names)
