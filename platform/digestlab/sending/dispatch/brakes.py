"""Stop a send that is going wrong: the server refuses everything, or bounces or complaints spike."""

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from digestlab import formats
from digestlab.database.dialects import upsert
from digestlab.database.transactions import checkpoint
from digestlab.mail.notices import alert_admins
from digestlab.mail.refusals import CONDEMNING, Reason
from digestlab.record.sends import has_deliveries, in_state
from digestlab.record.tables import Delivery, DeliveryState, Send, SendState
from digestlab.sending.dispatch import control
from digestlab.sending.dispatch.refusals import count_held, take_back
from digestlab.sending.dispatch.report import count_deliveries
from digestlab.sending.tables import Refusal, Spike, SpikeKind
from digestlab.settings import current_settings

# So many refusals with no acceptance between them are not about the recipients.
REFUSALS_IN_A_ROW = 10
# Fewer do at the end of a send, when they name the sender.
_AT_THE_END = 3
FEWEST = {SpikeKind.BOUNCES: 20, SpikeKind.COMPLAINTS: 5}


def hold_if_refused(session: Session, send: Send) -> None:
    """The refused emails have not gone, so they wait again with the rest.

    Until the server has accepted one, its word on an address is not believed either.
    """
    sent = in_state(select(Delivery.id), send, DeliveryState.SENT).order_by(None)
    last_sent = session.scalar(sent.order_by(Delivery.state.desc(), Delivery.id.desc()).limit(1))
    failed = (Delivery.send_id == send.id) & (Delivery.state == DeliveryState.FAILED)
    spared = Refusal.send_id == send.id
    if last_sent is not None:
        spared &= Refusal.reason.not_in(CONDEMNING)
    since = select(Refusal.reason, Delivery.error).join(Delivery, Delivery.user_id == Refusal.user_id)
    since = since.where(failed, spared, Delivery.id > (last_sent or 0)).order_by(Delivery.id.desc())
    run = session.execute(since.limit(REFUSALS_IN_A_ROW)).all()
    if len(run) < REFUSALS_IN_A_ROW:
        names_sender = sum(each.reason is Reason.SENDER for each in run) >= _AT_THE_END
        is_telling = names_sender or (bool(run) and last_sent is None)
        if not is_telling or has_deliveries(session, send, *control.UNFINISHED):
            return
    with control.changing(session, send):
        if send.state is not SendState.SENDING:
            return
        take_back(session, spared & Refusal.user_id.in_(select(Delivery.user_id).where(failed)))
        control.queue_again(session, send, Delivery.user_id.in_(select(Refusal.user_id).where(spared)))
    control.hold(
        session,
        send,
        f"The mail server refuses one email after another: {run[0].error}. "
        "Mend that, then resume the send. Everyone who has not had the email will get it, once.",
    )


def hold_if_spiking(session: Session, send: Send) -> None:
    """Of a send that is no longer running, the admins are only told."""
    warnings = [warning for kind in SpikeKind if (warning := _spike(session, send, kind))]
    if held := count_held(session, Refusal.send_id == send.id):
        subject = f"Suppressions from the send {send.key} wait for you"
        text = (
            f"{subject}.\n\nIt would put {held:,} addresses or more on the suppression list, which may be "
            "a server's fault. No new send starts until you confirm or lift them at "
            f"{current_settings().base_url}/tracking/bounces\n"
        )
        alert_admins(session, f"send {send.key} surge", subject, text)
    checkpoint(session)
    if warnings:
        raise_alarm(session, send, " ".join(warnings), "spike " + " ".join(warnings))


def raise_alarm(session: Session, send: Send, reason: str, occasion: str) -> None:
    session.refresh(send)
    if send.state is SendState.SENDING:
        control.hold(session, send, reason)
    elif send.state is not SendState.HELD:
        control.alert_about(session, send.key, "needs a look", reason, occasion)


def tolerated_share(session: Session, send: Send, kind: SpikeKind) -> float:
    """Whoever resumes a send accepts the rate that held it, so it is held again only at twice that."""
    settings = current_settings().bounces
    usual = settings.hold_bounce_share if kind is SpikeKind.BOUNCES else settings.hold_complaint_share
    seen = session.scalar(select(Spike.share).filter_by(send_id=send.id, kind=kind))
    return max(usual, 2 * (seen or 0))


def _spike(session: Session, send: Send, kind: SpikeKind) -> str | None:
    is_complaint = Refusal.reason == Reason.COMPLAINT
    chosen: ColumnElement[bool] = is_complaint if kind is SpikeKind.COMPLAINTS else ~is_complaint
    count = session.scalars(
        select(func.count(Refusal.user_id.distinct())).where(Refusal.send_id == send.id, chosen)
    ).one()
    if count < FEWEST[kind]:
        return None
    counts = count_deliveries(session, send.id)
    tried = max(count, counts.done - counts.skipped)
    if count / tried <= tolerated_share(session, send, kind):
        return None
    # A send that has stopped is warned of once, though its reports keep coming.
    share = count / tried if send.state is SendState.SENDING or counts.pending else 1
    spike = upsert(session, Spike).values(send_id=send.id, kind=kind, share=share)
    session.execute(spike.on_conflict_do_update(index_elements=["send_id", "kind"], set_={"share": share}))
    return (
        f"{kind.capitalize()} have spiked: {count:,} of {tried:,} emails ({formats.percent(count / tried)}). "
        "Their reasons are under Tracking, Bounces and complaints."
    )
