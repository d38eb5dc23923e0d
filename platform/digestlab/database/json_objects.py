"""Flat JSON objects, in which a null stands for a key that goes."""

from typing import Any

from sqlalchemy import ColumnElement, func
from sqlalchemy.orm import Session

from digestlab.database.dialects import is_postgresql


def without_nulls(session: Session, value: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.jsonb_strip_nulls(value) if is_postgresql(session) else func.json_patch("{}", value)
