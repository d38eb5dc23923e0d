"""The features of the app, and the parts that each may have.

A feature is a folder. The app looks in it for `tables`, `pages`, `api`, `tasks` and `importers`, each a
module or a package.
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from sqlalchemy import MetaData

from digestlab.database.columns import Base

FEATURES = (
    "audience",
    "audit",
    "bounces",
    "catalog",
    "evaluation",
    "experiments",
    "importing",
    "jobs",
    "mail",
    "metrics",
    "newsletters",
    "onboarding",
    "operations",
    "operators",
    "preferences",
    "privacy",
    "programme",
    "quotations",
    "recommending",
    "record",
    "results",
    "scheduling",
    "sending",
    "tracking",
    "views",
)


def load_parts(part: str) -> Iterator[ModuleType]:
    names = (f"digestlab.{feature}.{part}" for feature in FEATURES)
    return (import_module(name) for name in names if find_spec(name))


def all_tables() -> MetaData:
    """Declare every table. Foreign keys name their targets as text, so they resolve only after this."""
    list(load_parts("tables"))
    return Base.metadata
