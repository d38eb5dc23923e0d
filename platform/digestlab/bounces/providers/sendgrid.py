"""SendGrid's signed event webhook: a batch of events, under ECDSA over the timestamp and the raw body."""

import logging
from base64 import b64decode
from dataclasses import replace
from typing import Any, cast

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flask import Request
from pydantic import BaseModel, TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from digestlab.bounces.engagement import Engagement
from digestlab.bounces.providers.payloads import ForgedError, Moment, judged
from digestlab.bounces.reports import Report, public_id_in
from digestlab.mail.refusals import Reason, classify
from digestlab.sending.content.composer import PROVIDER_VARIABLE
from digestlab.tracking.sightings import Sighting
from digestlab.tracking.tables import EventKind, Flag

_EVENTS = {
    "spamreport": EventKind.COMPLAINT,
    "unsubscribe": EventKind.UNSUBSCRIBE,
    "group_unsubscribe": EventKind.UNSUBSCRIBE,
    "bounce": EventKind.BOUNCE,
    "dropped": EventKind.BOUNCE,
}
# SendGrid drops mail to addresses on its own lists. An old complaint is no complaint about this email.
_REFUSED_BEFORE = ("spam reporting address", "unsubscribed address")
_BOUNCED_BEFORE = ("bounced address", "invalid")
# By bounce_classification.
_VERDICTS = {
    "Invalid Address": Reason.NO_USER,
    "Mailbox Unavailable": Reason.DISABLED,
    "Technical Failure": Reason.UNREACHABLE,
    "Reputation": Reason.BLOCKED,
    "Content": Reason.CONTENT,
    "Frequency or Volume Too High": Reason.RATE,
}
_TYPES = {"blocked": Reason.BLOCKED, "expired": Reason.UNREACHABLE}

logger = logging.getLogger(__name__)


class _Event(BaseModel):
    event: str
    sg_event_id: str
    email: str | None = None
    timestamp: Moment | None = None
    type: str | None = None
    reason: str | None = None
    status: str | None = None
    bounce_classification: str | None = None
    url: str | None = None
    useragent: str | None = None
    ip: str | None = None
    # Set on an open by Apple's proxy.
    sg_machine_open: bool | None = None

    @property
    def sighting(self) -> Sighting | None:
        if self.event not in ("open", "click") or self.timestamp is None:
            return None
        flag = Flag.APPLE if self.sg_machine_open else None
        return Sighting(EventKind(self.event), self.timestamp, self.url, None, self.useragent, self.ip, flag)

    def explain(self, report: Report) -> Report:
        account = self.reason or ""
        if self.event == "bounce":
            verdict = _TYPES.get(self.type or "") or _VERDICTS.get(self.bounce_classification or "")
            return judged(report, account, verdict or Reason.LISTED, self.status or "")
        if self.event != "dropped":
            return report
        if account.lower() in _REFUSED_BEFORE:
            return replace(report, kind=EventKind.UNSUBSCRIBE)
        if account.lower() in _BOUNCED_BEFORE:
            return replace(report, reason=Reason.LISTED, account=account)
        withheld = classify(account) is Reason.QUOTA
        return replace(judged(report, account, Reason.CONTENT), withheld=withheld)


def read(_session: Session, request: Request, public_key: str) -> list[Report | Engagement]:
    _verify(request, public_key)
    reports: list[Report | Engagement] = []
    for fields in TypeAdapter(list[dict[str, Any]]).validate_json(request.get_data()):
        try:
            event = _Event.model_validate(fields)
        except ValidationError:
            # Refusing the batch would lose the rest of it.
            logger.warning("Skipped an event from SendGrid that is not in its documented form")
            continue
        public_id = public_id_in(fields.get(PROVIDER_VARIABLE), fields.get("smtp-id"))
        if sighting := event.sighting:
            reports.append(Engagement(event.email, public_id, sighting))
        elif kind := _EVENTS.get(event.event):
            report = Report(f"sendgrid {event.sg_event_id}", kind, event.email, public_id, event.timestamp)
            reports.append(event.explain(report))
    return reports


def _verify(request: Request, public_key: str) -> None:
    key = cast(ec.EllipticCurvePublicKey, serialization.load_der_public_key(b64decode(public_key)))
    timestamp = request.headers.get("X-Twilio-Email-Event-Webhook-Timestamp", "")
    try:
        signature = b64decode(request.headers.get("X-Twilio-Email-Event-Webhook-Signature", ""))
        key.verify(signature, timestamp.encode() + request.get_data(), ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, ValueError):
        raise ForgedError from None
