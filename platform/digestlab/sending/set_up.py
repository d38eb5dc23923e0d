"""Whether a newsletter's own settings could send: found out when they are saved, and not at its next send."""

from sqlalchemy.orm import Session

from digestlab.newsletters.settings import settings_of
from digestlab.newsletters.tables import Newsletter
from digestlab.recommending.recipes import make_recipe
from digestlab.sending.content.composer import Composer


def require_sendable(session: Session, newsletter: Newsletter) -> None:
    with settings_of(newsletter) as settings:
        if "digest.recommender" in newsletter.overrides:
            make_recipe(session, settings.digest.recommender)
        Composer(session)
