"""The pages for sends, previews and the mail server."""

from digestlab.sending.pages import design, emails, mail, sends  # noqa: F401  (They add their routes.)
from digestlab.sending.pages.blueprint import pages

__all__ = ["pages"]
