"""The demo's documents, in two languages: weekly articles, daily briefs and some old decisions."""

import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import count, product
from random import Random
from typing import Any

ARTICLES_A_WEEK_ON_A_TOPIC = 4
BRIEFS_A_DAY_ON_A_TOPIC = 2
DECISIONS_ON_A_TOPIC = 4
SHARE_BEHIND_THE_PAYWALL = 0.25


@dataclass(frozen=True)
class MadeUpDocument:
    document_id: str
    kind: str
    title: str
    summary: str
    body: str
    url: str
    published_at: datetime
    topic: str
    language: str
    access: str


@dataclass(frozen=True)
class _Topic:
    name: str
    language: str
    forms: dict[str, Any]
    subjects: list[str]
    sentences: list[str]

    def headlines(self, angles: Iterable[str], random: Random) -> Iterator[tuple[str, str]]:
        """Each title once, with its angle."""
        pairs = [(angle.format(subject), angle) for subject, angle in product(self.subjects, angles)]
        return iter(random.sample(pairs, len(pairs)))

    def document(
        self, kind: str, number: int, title: str, summary: str, body: str, at: datetime, paid: bool = False
    ) -> MadeUpDocument:
        key, access = f"{kind}-{number}", "paid" if paid else "free"
        url = f"https://example.org/{key}"
        return MadeUpDocument(key, kind, title, summary, body, url, at, self.name, self.language, access)


def write_corpus(first_week: datetime, weeks: int, random: Random) -> list[MadeUpDocument]:
    corpus, numbers = [], count(1)
    for topic in _topics():
        headlines = topic.headlines(topic.forms["angles"], random)
        for week, _ in product(range(weeks), range(ARTICLES_A_WEEK_ON_A_TOPIC)):
            title, angle = next(headlines)
            summary = f"{topic.forms['angles'][angle]} {random.choice(topic.sentences)}"
            # As in real life, some publishers don't share the body.
            body = " ".join(random.sample(topic.sentences, random.choice([0, 0, 1, 2])))
            at = first_week + timedelta(weeks=week, hours=random.randrange(1, 150))
            paid = random.random() < SHARE_BEHIND_THE_PAYWALL
            corpus.append(topic.document("article", next(numbers), title, summary, body, at, paid))
        for subject in random.sample(topic.subjects, DECISIONS_ON_A_TOPIC):
            title = topic.forms["decision"].format(subject)
            lines = random.sample(topic.sentences, len(topic.sentences) - 1)
            corpus.append(
                topic.document("decision", next(numbers), title, lines[0], "\n".join(lines), first_week)
            )
    return corpus


def write_briefs(first_day: datetime, days: int, random: Random) -> list[MadeUpDocument]:
    briefs, numbers = [], count(1)
    for topic in _topics():
        headlines = topic.headlines(topic.forms["briefs"], random)
        for day, _ in product(range(days), range(BRIEFS_A_DAY_ON_A_TOPIC)):
            (title, _), summary = next(headlines), random.choice(topic.sentences)
            at = first_day + timedelta(days=day, hours=random.randrange(2, 22))
            briefs.append(topic.document("brief", next(numbers), title, summary, "", at, paid=True))
    return briefs


def topics_by_language(corpus: Iterable[MadeUpDocument]) -> dict[str, list[str]]:
    topics: dict[str, list[str]] = {}
    for language, topic in sorted({(document.language, document.topic) for document in corpus}):
        topics.setdefault(language, []).append(topic)
    return topics


def _topics() -> list[_Topic]:
    pieces = tomllib.loads(files(__package__).joinpath("corpus.toml").read_text("utf-8"))
    return [
        _Topic(name, language, forms, **material)
        for language, forms in pieces.items()
        for name, material in forms["topics"].items()
    ]
