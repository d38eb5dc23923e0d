"""Rules and pins, against a plain loop that does what the manual says."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from digestlab_recommenders import (
    EMPTY,
    MemoryCorpus,
    Ranking,
    Recommender,
    Settings,
    reasons,
    recommend,
    recommender_names,
)
from digestlab_recommenders.attributes import values_of
from digestlab_recommenders.lists import PIN_REASON, complete, sources
from digestlab_recommenders.rules import Avoid, Cap, Match, OnlyFor, Pin, screen
from tests.recommenders.libraries import build, checkerboard, pool_of, readers

PAYWALL = OnlyFor("plan", "access", values_of("paid; trial"), values_of("paid"))
RULES = [PAYWALL, Match("tongues", "tongue"), Avoid("muted", "topics"), Cap("topics", 2), Cap("tongue", 3)]


class Oblivious(Recommender[Settings]):
    """A team's own, written before there were rules: the newest unseen candidates."""

    def rank(self, users, count):
        documents = np.tile(self.pool.candidates[::-1], (len(users), 1))
        return Ranking.keeping(~self.pool.seen(users).toarray()[:, ::-1], documents, documents * 1.0, count)


class Obliging(Recommender[Settings]):
    def rank(self, users, count):
        return self.pool.best(
            users, count, lambda rows: np.tile(self.pool.candidates * 1.0, (rows.stop - rows.start, 1))
        )


def mixed(first, second):
    repeated = (second.documents[:, :, None] == first.documents[:, None, :3]).any(axis=2)
    return np.hstack([first.documents[:, :3], np.where(repeated, EMPTY, second.documents)])


def some(random, *words):
    return "; ".join(random.sample(words, random.randrange(3)))


def with_attributes(pool, users, random):
    old = pool.corpus
    everything = np.arange(len(old))
    documents = [
        {
            "access": some(random, "Paid", "free"),
            "tongue": some(random, "en", "fr", "de"),
            "topics": some(random, *"abcd"),
        }
        for _ in everything
    ]
    corpus = MemoryCorpus(old.documents(everything), ["article"] * len(old), old.published_at, documents)
    people = [
        {
            "plan": random.choice(["paid ", "TRIAL", "free", None]),
            "tongues": some(random, "EN", "fr"),
            "muted": some(random, *"abcdefg"),
        }
        for _ in users.ids
    ]
    pins = [
        Pin(document, random.randrange(7)) for document in random.sample(range(len(old)), random.randrange(4))
    ]
    rules = random.sample(RULES, random.randrange(1, 6))
    pool = replace(pool, corpus=corpus, rules=rules, pins=sorted(pins, key=lambda pin: pin.place))
    return pool, replace(users, attributes=people)


def expected(pool, user, read, order, count):
    pinned = [pin.document for pin in pool.pins]
    offered = [
        each for each in [*pinned, *(each for each in order if each not in pinned)] if each not in read
    ]
    stays = screen(pool.rules, user, pool.corpus.attributes(np.array(offered, dtype=int)))
    chosen = [each for each, stay in zip(offered, stays, strict=True) if stay][:count]
    items, place = [each for each in chosen if each not in pinned], -1
    for pin in pool.pins:
        if pin.document in chosen:
            items.insert(place := min(max(pin.place, place + 1), len(items)), pin.document)
    return items + [EMPTY] * (count - len(items))


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        (" Paid ", ["paid"]),
        ("Tax;  family   law;", ["family law", "tax"]),
        (3.0, ["3"]),
        ("03,50|100", ["100", "3.5"]),
        (["a", 1], ["1", "a"]),
        (None, []),
        ("paid\N{ZERO WIDTH SPACE}\r\nmembers", ["members", "paid"]),
        ('["abonn\\u00e9s", "tax\\/law", "\\ud800"]', ["\\ud800", "abonnés", "tax/law"]),
        ("3.0E+00; 1e5", ["1e5", "3"]),
    ],
)
def test_values_have_one_spelling(cell, values):
    assert sorted(values_of(cell)) == values


def test_what_each_rule_does_with_no_value():
    assert screen([PAYWALL], {}, [{"access": "PAID"}, {"access": "free"}, {}]) == [False, True, True]
    assert screen([Match("a", "b")], {"a": "x"}, [{"b": "y; X"}, {"b": "y"}, {}]) == [True, False, True]
    assert screen([Match("a", "b")], {}, [{"b": "y"}]) == [True]
    assert screen([Cap("b", 1)], {}, [{"b": "x; y"}, {"b": "y"}, {}, {}]) == [True, False, True, True]


@pytest.mark.parametrize("kind", [Oblivious, Obliging])
def test_a_list_is_the_best_that_the_rules_allow(kind):
    for seed in range(60):
        random = Random(seed)
        histories = [random.sample(range(70), random.randrange(30)) for _ in range(12)]
        pool, users = with_attributes(pool_of(["Old"] * 10, ["New"] * 60), readers(*histories), random)
        count, newest = random.randrange(1, 8), pool.candidates[::-1].tolist()

        lists = recommend(kind(Settings(), pool), users, count).documents.tolist()

        assert lists == [
            expected(pool, *each, newest, count) for each in zip(users.attributes, histories, strict=True)
        ]


@pytest.mark.parametrize("name", recommender_names())
def test_no_recommender_and_no_mix_of_two_breaks_a_rule(name):
    for seed in range(5):
        pool, users = with_attributes(checkerboard()[0], readers([], range(5), range(5, 20)), Random(seed))
        own, other = (recommend(build(each, pool), users, 6) for each in (name, "random"))
        for ranking in (own, complete(pool, users, mixed(own, other), 6)):
            for user, documents in zip(users.attributes, ranking.documents, strict=True):
                assert all(screen(pool.rules, user, pool.corpus.attributes(documents[documents != EMPTY])))
        pinned = [[[d for d in row if pool.is_pinned(d)] for row in each.documents] for each in (own, other)]
        assert pinned[0] == pinned[1]


def test_a_pin_is_credited_to_no_recommender():
    pool, users = checkerboard()
    recommender, user = build("syntactic", replace(pool, pins=[Pin(7, 1)])), users.take(slice(1))
    ranking = recommend(recommender, user, 3)

    assert ranking.documents[0, 1] == 7
    assert [reason == PIN_REASON for reason in reasons(recommender, user, ranking)] == [False, True, False]


@pytest.mark.parametrize("name", ["syntactic", "document-semantic", "hybrid", "popular"])
def test_an_item_is_traced_to_the_read_that_it_is_like(name):
    pool = pool_of(
        ["Child custody after a divorce", "Penalty kicks"], ["Child custody rulings", "Bond yields"]
    )
    recommender, users = build(name, pool), readers([0, 1], [])
    ranking = recommend(recommender, users, 2)

    found = sources(recommender, users, ranking, 2)

    assert dict(zip(ranking.documents[0], found[0], strict=True)) == {
        2: EMPTY if name == "popular" else 0,
        3: EMPTY,
    }
    assert (found[1] == EMPTY).all()
