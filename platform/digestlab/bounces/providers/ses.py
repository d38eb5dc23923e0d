"""Amazon SES, through SNS: feedback notifications, and the events of a configuration set."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from flask import Request
from pydantic import AliasChoices, BaseModel, Field
from sqlalchemy.orm import Session

from digestlab.bounces.engagement import Engagement
from digestlab.bounces.providers import sns
from digestlab.bounces.providers.payloads import Moment, judged
from digestlab.bounces.reports import Report, public_id_in
from digestlab.mail.mime import DELIVERY_HEADER
from digestlab.mail.refusals import Reason
from digestlab.sending.content.composer import PROVIDER_VARIABLE
from digestlab.tracking.sightings import Sighting
from digestlab.tracking.tables import EventKind, Flag

# By bounceSubType.
_VERDICTS = {
    "NoEmail": Reason.NO_USER,
    "MailboxFull": Reason.FULL,
    **dict.fromkeys(("MessageTooLarge", "ContentRejected", "AttachmentRejected"), Reason.CONTENT),
}


class _Recipient(BaseModel):
    address: str = Field(alias="emailAddress")
    status: str | None = None
    account: str | None = Field(None, alias="diagnosticCode")


class _Feedback(BaseModel):
    # `Permanent`, `Transient` or `Undetermined` for a bounce; `abuse`, `not-spam`… for a complaint.
    type: str | None = Field(None, validation_alias=AliasChoices("bounceType", "complaintFeedbackType"))
    subtype: str | None = Field(None, alias="bounceSubType")
    # Set when SES withheld the email because of an old complaint, which is no complaint about this one.
    withheld: str | None = Field(None, alias="complaintSubType")
    recipients: list[_Recipient] = Field(
        validation_alias=AliasChoices("bouncedRecipients", "complainedRecipients")
    )
    timestamp: Moment | None = None


class _Header(BaseModel):
    name: str
    value: str


class _Mail(BaseModel):
    headers: list[_Header] = []
    tags: dict[str, list[str]] | None = None
    destination: list[str] = []

    @property
    def public_id(self) -> UUID | None:
        ours = (header.value for header in self.headers if header.name.lower() == DELIVERY_HEADER.lower())
        return public_id_in(*ours, (self.tags or {}).get(PROVIDER_VARIABLE))


class _Request(BaseModel):
    timestamp: Moment
    link: str | None = None
    user_agent: str | None = Field(None, alias="userAgent")
    ip: str | None = Field(None, alias="ipAddress")
    # `Likely` or `Unlikely`.
    bot: str | None = Field(None, alias="isBotEvent")

    def engagement(self, kind: EventKind, mail: _Mail) -> Engagement:
        flag = Flag.MACHINE if self.bot == "Likely" else None
        sighting = Sighting(kind, self.timestamp, self.link, None, self.user_agent, self.ip, flag)
        # SES doesn't say which of several recipients it was.
        return Engagement(
            mail.destination[0] if len(mail.destination) == 1 else None, mail.public_id, sighting
        )


class _Notification(BaseModel):
    mail: _Mail = _Mail()
    bounce: _Feedback | None = None
    complaint: _Feedback | None = None
    open: _Request | None = None
    click: _Request | None = None


def read(_session: Session, request: Request, topic_arn: str) -> Sequence[Report | Engagement]:
    envelope = sns.Envelope.model_validate_json(request.get_data())
    sns.verify(envelope, topic_arn)
    if envelope.Type == "SubscriptionConfirmation":
        sns.confirm_subscription(envelope)
    # When a topic is first set up, SES greets it in plain words.
    if envelope.Type != "Notification" or not envelope.Message.lstrip().startswith("{"):
        return []
    notification = _Notification.model_validate_json(envelope.Message)
    if seen := notification.click or notification.open:
        return [seen.engagement(EventKind.CLICK if notification.click else EventKind.OPEN, notification.mail)]
    return reports_of(envelope.Message, f"ses {envelope.MessageId}")


def reports_of(text: str, key: str) -> list[Report]:
    notification = _Notification.model_validate_json(text)
    feedback = notification.bounce or notification.complaint
    if feedback is None or feedback.type in ("not-spam", "auth-failure"):
        return []
    public_id = notification.mail.public_id
    is_opt_out = (
        feedback.withheld or feedback.type == "opt-out" or feedback.subtype == "UnsubscribedRecipient"
    )
    kind = EventKind.UNSUBSCRIBE if is_opt_out else EventKind.COMPLAINT
    reports = [
        Report(f"{key} {to.address}", kind, to.address, public_id, feedback.timestamp)
        for to in feedback.recipients
    ]
    if is_opt_out or not notification.bounce:
        return reports
    # An automatic reply comes as a transient bounce that says nothing, though the email arrived.
    verdict = _VERDICTS.get(feedback.subtype or "")
    verdict = verdict or (Reason.LISTED if feedback.type == "Permanent" else Reason.UNKNOWN)
    return [
        replace(report, kind=EventKind.SOFT_BOUNCE)
        if feedback.subtype == "General" and verdict is Reason.UNKNOWN and not (to.account or to.status)
        else judged(report, to.account or "", verdict, to.status or "")
        for report, to in zip(reports, feedback.recipients, strict=True)
    ]
