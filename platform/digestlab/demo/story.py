"""What the demo's team did: import its past, run the article's two tests, then try a quotation."""

import tempfile
from datetime import datetime, timedelta
from importlib.resources import as_file, files
from pathlib import Path
from random import Random

import pandas as pd
from sqlalchemy.orm import Session

from digestlab import clock
from digestlab.audience.importers import HISTORY, USERS
from digestlab.catalog.importers import DOCUMENTS, READS
from digestlab.demo.corpus import write_corpus
from digestlab.demo.past import past_files
from digestlab.demo.readers import invent_readers
from digestlab.demo.world import World
from digestlab.experiments import lifecycle, tasks
from digestlab.experiments.definition import Definition, define, parse_arm
from digestlab.experiments.drafts import create_experiment
from digestlab.importing.pipeline import import_file
from digestlab.progress import Progress, silent
from digestlab.quotations.training import train_model, training_settings
from digestlab.scheduling.looks import watch_experiments
from digestlab_recommenders.quotes import Kind

SEED = 2021
WEEKS_OF_OLD_ARTICLES = 8
# Articles go on being published, so that a visitor can make sends of their own.
WEEKS_OF_FUTURE_ARTICLES = 1


def _experiment(key: str, *arms: str, sends: int, groups_from: str | None = None) -> Definition:
    plan = {"sends": sends, "segments": ["practice"]}
    return define(key=key, arms=list(map(parse_arm, arms)), plan=plan, groups_from=groups_from, seed=SEED)


# Each experiment, and the sends that it has had. The last is still running.
CHAPTERS = (
    (_experiment("keywords", "control=syntactic:90", "keywords=keyword-semantic:10", sends=1), 1),
    (
        _experiment(
            "documents",
            "control=syntactic:90",
            "documents=document-semantic:10",
            sends=4,
            groups_from="keywords",
        ),
        4,
    ),
    (_experiment("proverbs", "control=hybrid:50", "quoted=hybrid+proverbs:50", sends=4), 1),
)


def tell_story(session: Session, users: int, progress: Progress) -> None:
    """Fill an empty site with weeks that end at this moment."""
    today = clock.now()
    weeks = sum(sends for _, sends in CHAPTERS)
    start = (today - timedelta(weeks=weeks - 1, days=3)).replace(hour=8, minute=0, second=0, microsecond=0)
    try:
        world = _set_the_scene(session, users, start, weeks, progress)
        for definition, sends in CHAPTERS:
            progress(f"Allocating and starting “{definition.key}”")
            experiment = create_experiment(session, definition)
            _start(session, definition.key)
            for _ in range(sends):
                world.live_a_week(session, progress, until=today)
                watch_experiments(session)
            if sends == definition.plan.sends:
                lifecycle.stop(session, experiment)
    finally:
        clock.reset()


def _set_the_scene(session: Session, users: int, start: datetime, weeks: int, progress: Progress) -> World:
    random = Random(SEED)
    first_week = start - timedelta(weeks=WEEKS_OF_OLD_ARTICLES)
    corpus = write_corpus(first_week, WEEKS_OF_OLD_ARTICLES + weeks + WEEKS_OF_FUTURE_ARTICLES, random)
    readers = invent_readers(users, sorted({document.topic for document in corpus}), random)
    world = World(readers, corpus, start, SEED)
    progress("Importing simulated users, documents, reads and past emails")
    _import(session, past_files(readers, corpus, start, random))
    progress("Training a quotation model on a few proverbs")
    with as_file(files(__package__) / "proverbs.jsonl") as proverbs:
        train_model(
            session, "proverbs", training_settings(Kind.PRETRAINED, ["epochs=2", "batch_size=32"]), proverbs
        )
    return world


def _import(session: Session, frames: dict[str, pd.DataFrame]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for importer in (USERS, DOCUMENTS, READS, HISTORY):
            path = Path(folder) / f"simulated-{importer.name}.csv"
            frames[importer.name].to_csv(path, index=False)
            import_file(session, importer, path)


def _start(session: Session, key: str) -> None:
    """One fair draw in a hundred looks unlike by chance, and the demo has nobody to ask about it."""
    tasks.allocate(session, silent, key)
    unlike = tasks.check(session, silent, key).balanced is False
    tasks.start(session, silent, key, override="The draw was random." if unlike else None)
