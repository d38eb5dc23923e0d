"""Whether settings and arms could send: found out while they can be mended, and not at the next send."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from digestlab.catalog.tables import Document
from digestlab.errors import InputError
from digestlab.experiments.tables import Experiment
from digestlab.newsletters.settings import settings_of
from digestlab.newsletters.tables import Newsletter
from digestlab.recommending.recipes import make_recipe
from digestlab.sending.content.composer import Composer, Digest, Recipient
from digestlab.sending.content.variants import composer_for
from digestlab.tracking.links import NO_DELIVERY


def require_sendable(session: Session, newsletter: Newsletter) -> None:
    with settings_of(newsletter) as settings:
        if "digest.recommender" in newsletter.overrides:
            make_recipe(session, settings.digest.recommender)
        Composer(session)


def require_sendable_arms(session: Session, experiment: Experiment) -> None:
    """Try each arm that changes the email on the newest document, before the start freezes it."""
    newest = session.scalar(select(func.max(Document.id)))
    for arm in (arm for arm in experiment.arms if newest and arm.treatment.email.given):
        try:
            with settings_of(experiment.newsletter):
                composer = composer_for(session, arm.treatment)
            composer.load(session, [digest := Digest([newest or 0] * arm.treatment.settings().digest.items)])
            composer.content(Recipient(NO_DELIVERY, "", None, tracked=False), digest)
        except InputError as error:
            raise InputError(f"The arm “{arm.name}” can't make an email. {error.message}") from error
