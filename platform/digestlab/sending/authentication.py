"""Look up the DNS records that vouch for the sender."""

import re

from sqlalchemy.orm import Session

from digestlab.errors import InputError
from digestlab.mail.records import Finding, check_records
from digestlab.sending.addresses import Sender
from digestlab.sending.server import current_sender
from digestlab.sending.signing import Signer
from digestlab.settings import current_settings


def check_sender(session: Session, selector: str) -> list[Finding]:
    """`selector` is the mail provider's, for mail that Digestlab doesn't sign itself."""
    settings, sender = current_settings().mail, current_sender(session)
    return_domain = Sender.parse(settings.bounce_address or sender.address).domain
    dkim, signing_domain, public_key = settings.dkim, sender.domain, ""
    if dkim.key_file:
        selector, signing_domain = dkim.selector, dkim.domain or sender.domain
        public_key = Signer(dkim.key_file, selector, signing_domain).public_key
    elif not re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]{0,62})?", selector) or "_domainkey" in selector:
        raise InputError("A DKIM selector is the part before ._domainkey, such as selector1.")
    key_name = selector and f"{selector}._domainkey.{signing_domain}"
    return check_records(sender.domain, return_domain, key_name, public_key)
