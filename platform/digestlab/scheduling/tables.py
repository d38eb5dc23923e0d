from datetime import datetime, time

from sqlalchemy.orm import Mapped, mapped_column

from digestlab.database.columns import Base


class Schedule(Base):
    __tablename__ = "schedule"

    id: Mapped[int] = mapped_column(primary_key=True)
    weekday: Mapped[int]  # Monday is 0.
    local_time: Mapped[time]
    time_zone: Mapped[str]
    next_at: Mapped[datetime]
