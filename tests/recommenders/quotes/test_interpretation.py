from math import log

import pytest

from digestlab_recommenders.quotes import QuotationError, load_model, save_model
from digestlab_recommenders.quotes.interpretation import interpret
from digestlab_recommenders.quotes.scorer import QueryAttention
from tests.support.sayings import ENGLISH, made_up


def test_a_word_weighs_its_attention_times_its_querys():
    attention = [
        QueryAttention(log(3), [(0, 3), (4, 6), (6, 8), (9, 13)], [0.5, 0.2, 0.2, 0.1]),
        QueryAttention(0, [(0, 4), (4, 5), (6, 10)], [0.1, 0.8, 0.1]),
    ]
    meaning = interpret("Q", ["the cash lane", "Cash, note"], attention, frozenset({"the"}))

    assert [query.weight for query in meaning.queries] == pytest.approx([0.75, 0.25])
    assert [word.text for word in meaning.indicators] == ["cash", "lane", "note"]
    assert [word.weight for word in meaning.indicators] == pytest.approx([0.6 + 0.125, 0.15, 0.125])


def test_a_chinese_word_is_what_the_tokenizer_kept_together():
    meaning = interpret("Q", ["金钱多"], [QueryAttention(0, [(0, 2), (2, 3)], [0.7, 0.3])], frozenset())
    assert [word.text for word in meaning.indicators] == ["金钱", "多"]


@pytest.mark.parametrize("kind", ["pretrained", "cloze", "paper"])
def test_the_telling_word_comes_first_and_the_queries_are_the_training_ones(trained, kind):
    for cue, quotation in ENGLISH.items():
        meaning = trained(kind).interpret(quotation.upper())

        assert meaning.indicators[0].text == cue
        shown = {"".join(piece.text for piece in query.pieces) for query in meaning.queries}
        assert shown == {example.turns[-1] for example in made_up(128) if example.quotation == quotation}


@pytest.mark.parametrize(
    ("kind", "quotation", "cause"),
    [("tfidf", "Time flies", "can interpret"), ("pretrained", "Less is more", "no history queries")],
)
def test_what_cannot_be_interpreted_says_why(trained, kind, quotation, cause):
    with pytest.raises(QuotationError, match=cause):
        trained(kind).interpret(quotation)


def test_interpreting_leaves_the_suggestions_as_they_were(trained, tmp_path):
    save_model(trained("pretrained"), tmp_path / "model")
    untouched, interpreted = (load_model(tmp_path / "model") for _ in range(2))
    conversations = [example.turns for example in made_up(8, seed=2)]

    interpreted.interpret("Time flies")

    assert interpreted.suggest(conversations) == untouched.suggest(conversations)
