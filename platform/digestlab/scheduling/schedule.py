"""The weekly schedule, kept in a named time zone so that the local hour holds across daylight saving."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from digestlab import clock, formats
from digestlab.audit.log import record
from digestlab.database.columns import ONLY_ROW
from digestlab.errors import InputError
from digestlab.record.sends import find_send
from digestlab.record.tables import Send, SendState
from digestlab.scheduling.tables import Schedule

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
TOO_SOON = timedelta(days=3)


def current_schedule(session: Session) -> Schedule | None:
    return session.get(Schedule, ONLY_ROW, populate_existing=True)


def set_schedule(session: Session, weekday: str, local_time: str, time_zone: str) -> Schedule:
    days = [number for number, name in enumerate(WEEKDAYS) if weekday.title() in (name, name[:3])]
    if not days:
        raise InputError(f"“{weekday}” is not a day of the week, such as Monday.")
    try:
        at = time(*map(int, local_time.split(":", 1)))  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        raise InputError(f"“{local_time}” is not a time of day, such as 08:30.") from None
    if time_zone not in available_timezones():
        raise InputError(f"“{time_zone}” is not a time zone, such as Europe/Paris.")
    schedule = Schedule(id=ONLY_ROW, weekday=days[0], local_time=at, time_zone=time_zone)
    schedule.next_at = next_occurrence(schedule, clock.now())
    schedule = session.merge(schedule)
    record(session, "set", "schedule", when=describe(schedule))
    return schedule


def clear_schedule(session: Session) -> None:
    if session.scalar(delete(Schedule).returning(Schedule.id)):
        record(session, "removed", "schedule")


def describe(schedule: Schedule) -> str:
    return f"Every {WEEKDAYS[schedule.weekday]} at {schedule.local_time:%H:%M}, {schedule.time_zone}"


def outlook(session: Session, schedule: Schedule) -> str:
    """The schedule and its next send, with no promise that would not be kept."""
    moment = formats.moment(schedule.next_at)
    if obstacle := why_skipped(session, _key(schedule, schedule.next_at), schedule.next_at):
        return f"{describe(schedule)}. The send of {moment} will be skipped. {obstacle}"
    return f"{describe(schedule)}. The next send is at {moment}."


def why_skipped(session: Session, key: str, due: datetime) -> str | None:
    """The schedule doesn't mail everyone again after an operator has, or is about to."""
    recent = (Send.key == key) | (Send.started_at > due - TOO_SOON)
    gone = select(Send).where(Send.started_at.is_not(None), recent).order_by(Send.started_at.desc())
    if send := session.scalar(gone.limit(1)):
        return (
            f"The send “{send.key}” began at {formats.moment(send.started_at)}, so users have just had one."
        )
    send = find_send(session, key)
    if send and send.state not in (SendState.CANCELLED, SendState.FAILED):
        return f"An operator made “{key}” and has not started it. Start it, or cancel it."
    return None


def next_occurrence(schedule: Schedule, after: datetime) -> datetime:
    """A time that the clocks skip comes that much later, and one that they repeat comes the first time."""
    zone = ZoneInfo(schedule.time_zone)
    today = after.astimezone(zone).date()
    day = today + timedelta(days=(schedule.weekday - today.weekday()) % 7)
    days = (day, day + timedelta(weeks=1))
    moments = (datetime.combine(each, schedule.local_time, zone).astimezone(UTC) for each in days)
    return next(moment for moment in moments if moment > after)


def claim_due(session: Session) -> tuple[str, datetime] | None:
    """The name and time of the send that is due, for one worker only.

    Weeks that were missed make one send between them, the first, which is then overdue.
    """
    schedule = current_schedule(session)
    if schedule is None or schedule.next_at > clock.now():
        return None
    due = schedule.next_at
    moved = update(Schedule).filter_by(next_at=due).values(next_at=next_occurrence(schedule, clock.now()))
    if session.scalar(moved.returning(Schedule.id)) is None:
        return None
    return _key(schedule, due), due


def _key(schedule: Schedule, due: datetime) -> str:
    return weekly_key(due.astimezone(ZoneInfo(schedule.time_zone)))


def weekly_key(local_time: datetime) -> str:
    year, week, _ = local_time.isocalendar()
    return f"{year}-w{week:02}"
