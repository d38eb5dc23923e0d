from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from digestlab.database.columns import Base


class StoredLook(Base):
    """A look as it was first taken, on human events. It is never changed."""

    __tablename__ = "looks"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    taken_at: Mapped[datetime]
    # `figures.LookFigures`, as JSON.
    figures: Mapped[dict[str, Any]]


class Snapshot(Base):
    """An experiment's results as last counted, so that a page of a large one needn't count them again."""

    __tablename__ = "result_snapshots"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    events: Mapped[str] = mapped_column(primary_key=True)
    # The release that wrote `results`, which is `figures.Results` as JSON. Another release counts afresh.
    release: Mapped[str]
    results: Mapped[dict[str, Any]]


class DiscountedSend(Base):
    """A send that was cancelled too early to count for an experiment, after this many of its `emails`."""

    __tablename__ = "discounted_sends"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    send_id: Mapped[int] = mapped_column(ForeignKey("sends.id"), primary_key=True)
    emails: Mapped[int]
