"""Who gets a newsletter, as SQL conditions on `User`."""

from sqlalchemy import ColumnElement, exists
from sqlalchemy.orm import object_session

from digestlab.audience.attributes import is_in
from digestlab.audience.tables import User
from digestlab.audience.users import is_mailable
from digestlab.newsletters.tables import Newsletter, Subscription


def consents(newsletter: Newsletter) -> ColumnElement[bool]:
    """May be mailed at all, and has not left this one or, if it is opt-in, has joined it."""
    row = exists().where(Subscription.user_id == User.id, Subscription.newsletter_id == newsletter.id)
    yes = Subscription.subscribed & Subscription.left_at.is_(None)
    own = row.where(yes if newsletter.opt_in else ~yes).correlate_except(Subscription)
    return is_mailable() & (own if newsletter.opt_in else ~own)


def receives(newsletter: Newsletter) -> ColumnElement[bool]:
    """Consents, and is in its audience. Making this reads the users, so keep it for a run of queries."""
    session = object_session(newsletter)
    assert session
    return consents(newsletter) & is_in(session, newsletter.audience)
