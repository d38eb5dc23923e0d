"""A send's composers: one for each arm, since the arms' emails may differ."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy.orm import Session

from digestlab.newsletters.settings import settings_of
from digestlab.record.tables import Send
from digestlab.sending.content.composer import Composer, Digest
from digestlab.sending.lists.summary import Summary


class Composers(dict[int | None, Composer]):
    """By the arm's id. All are built at once, so a faulty template is met before any email is claimed."""

    def __init__(self, session: Session, send: Send) -> None:
        self._session = session
        names = {
            arm_id or None: arm.arm for arm_id, arm in Summary.model_validate(send.summary).by_arm.items()
        }
        with settings_of(send.newsletter):
            # The users of an experiment that stops in mid-send move to no arm.
            for arm_id, name in {None: None, **names}.items():
                self[arm_id] = Composer(session, send.key, name)

    def load(self, digests: Iterable[tuple[int | None, Digest]]) -> None:
        by_arm = defaultdict(list)
        for arm_id, digest in digests:
            by_arm[arm_id].append(digest)
        for arm_id, own in by_arm.items():
            self[arm_id].load(self._session, own)
