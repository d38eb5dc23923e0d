"""Postmark's webhooks, behind basic authentication."""

import hmac
import re
from dataclasses import replace
from typing import Any

from flask import Request
from pydantic import AliasChoices, AliasPath, BaseModel, Field
from sqlalchemy.orm import Session

from digestlab.bounces.engagement import Engagement
from digestlab.bounces.providers.payloads import ForgedError, Moment, judged
from digestlab.bounces.reports import Reactivation, Report, public_id_in
from digestlab.mail.refusals import Reason
from digestlab.sending.content.composer import PROVIDER_VARIABLE
from digestlab.tracking.sightings import Sighting
from digestlab.tracking.tables import EventKind

# The types left out, such as AutoResponder, are not failures.
_VERDICTS = {
    **dict.fromkeys(("HardBounce", "ManuallyDeactivated", "SMTPApiError"), Reason.LISTED),
    **dict.fromkeys(("Blocked", "SpamNotification"), Reason.BLOCKED),
    "BadEmailAddress": Reason.NO_USER,
    "SoftBounce": Reason.UNKNOWN,
    "DnsError": Reason.UNREACHABLE,
    "DMARCPolicy": Reason.SENDER,
    "VirusNotification": Reason.CONTENT,
}
# By a bounce's type, or a subscription change's reason. A change that repeats a hard bounce is left out.
_KINDS = {
    **dict.fromkeys((*_VERDICTS, "Transient"), EventKind.SOFT_BOUNCE),
    **dict.fromkeys(("Unsubscribe", "ManualSuppression"), EventKind.UNSUBSCRIBE),
    "SpamComplaint": EventKind.COMPLAINT,
}
# An SMTP API error is about an inactive recipient (406), or else about the account or the email.
_OTHER_API_ERROR = re.compile(r"ErrorCode\W{1,4}(?!406)\d")


class _Record(BaseModel):
    RecordType: str = "Bounce"
    ID: int | None = None
    Type: str | None = None
    Details: str | None = None
    Description: str | None = None
    Content: str | None = None
    SuppressSending: bool | None = None
    SuppressionReason: str | None = None
    address: str | None = Field(None, validation_alias=AliasChoices("Email", "Recipient"))
    at: Moment | None = Field(None, validation_alias=AliasChoices("BouncedAt", "ChangedAt", "ReceivedAt"))
    public_id: Any = Field(None, validation_alias=AliasPath("Metadata", PROVIDER_VARIABLE))
    OriginalLink: str | None = None
    UserAgent: str | None = None
    ip: str | None = Field(None, validation_alias=AliasPath("Geo", "IP"))

    @property
    def kind(self) -> EventKind | None:
        if self.RecordType == "SubscriptionChange":
            kind = _KINDS.get(self.SuppressionReason or "") if self.SuppressSending else None
            return None if kind is EventKind.SOFT_BOUNCE else kind
        return EventKind.COMPLAINT if self.RecordType == "SpamComplaint" else _KINDS.get(self.Type or "")


def read(_session: Session, request: Request, password: str) -> list[Report | Reactivation | Engagement]:
    given = request.authorization and request.authorization.password
    if not hmac.compare_digest((given or "").encode(), password.encode()):
        raise ForgedError
    record = _Record.model_validate_json(request.get_data())
    if record.RecordType in ("Open", "Click") and record.at:
        kind = EventKind(record.RecordType.lower())
        sighting = Sighting(kind, record.at, record.OriginalLink, None, record.UserAgent, record.ip)
        return [Engagement(record.address, public_id_in(record.public_id), sighting)]
    key = f"postmark {record.RecordType} {record.ID or (record.address, str(record.at))}"
    if record.RecordType == "SubscriptionChange" and record.SuppressSending is False and record.address:
        return [Reactivation(key, record.address, record.at)]
    if record.kind is None:
        return []
    report = Report(key, record.kind, record.address, public_id_in(record.public_id), record.at)
    if record.kind is not EventKind.SOFT_BOUNCE or record.Type not in _VERDICTS:
        return [report]
    account = record.Details or ""
    if record.Type == "SMTPApiError":
        account = f"{account} {record.Description or ''} {(record.Content or '')[:500]}"
        if _OTHER_API_ERROR.search(account):
            return [replace(report, reason=Reason.SENDER, account=account)]
    return [judged(report, account, _VERDICTS[record.Type])]
