"""What every kind of model must do."""

import subprocess
import sys

import numpy as np
import pytest

from digestlab_recommenders.quotes import (
    Example,
    Kind,
    QuotationError,
    load_model,
    parse_settings,
    save_model,
    train,
)
from tests.support.sayings import CHINESE, ENGLISH, FRENCH, made_up

LEARNERS = ["pretrained", "cloze", "paper", "bert", "tfidf"]
NEURAL = LEARNERS[:4]
UNSEEN = made_up(40, seed=2)
QUOTATIONS = list(ENGLISH.values())


@pytest.mark.parametrize("kind", LEARNERS)
def test_it_learns_which_quotation_fits(trained, kind):
    assert trained(kind).evaluate(UNSEEN).map > 0.9  # Chance gives 0.52.


@pytest.mark.parametrize("kind", ["pretrained", "cloze", "paper", "tfidf"])
@pytest.mark.parametrize("sayings", [FRENCH, CHINESE], ids=["French", "Chinese"])
def test_it_learns_other_languages_raw_or_split(small, kind, sayings):
    model = train(small(kind), made_up(96, sayings), made_up(20, sayings, seed=1))
    unseen = made_up(20, sayings, seed=2)
    written = [[t.replace(" ", "") if sayings is CHINESE else t.upper() for t in e.turns] for e in unseen]

    suggested = model.suggest(written, 1)
    assert suggested == model.suggest([example.turns for example in unseen], 1)
    assert [best.quotation for (best,) in suggested] == [example.quotation for example in unseen]


def test_popularity_ranks_by_count_and_gains_nothing_from_ties(small):
    examples = made_up(4) + made_up(1)
    assert train(small("popularity"), examples, examples).ranks(made_up(4)).tolist() == [1, 4, 4, 4]


def test_a_query_of_unknown_words_ranks_last_for_tfidf(trained):
    assert trained("tfidf").ranks([Example(("xylophone",), QUOTATIONS[0])]).tolist() == [4]


@pytest.mark.parametrize("kind", Kind)
def test_a_saved_model_is_the_same_model_in_json_and_safetensors(trained, kind, tmp_path):
    model, conversations = trained(kind.value), [example.turns for example in UNSEEN]
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")

    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors"}
    assert loaded.card == model.card
    scores = [each.scorer.score(conversations, QUOTATIONS) for each in (loaded, model)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_a_damaged_model_says_so(trained, tmp_path):
    save_model(trained("paper"), tmp_path / "model")
    (tmp_path / "model" / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(QuotationError, match="can't be loaded"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize("kind", NEURAL)
def test_a_score_does_not_depend_on_the_rest_of_the_batch(trained, kind):
    scorer, conversations = trained(kind).scorer, [example.turns for example in UNSEEN[:8]]
    alone = np.concatenate([scorer.score([turns], QUOTATIONS) for turns in conversations])
    np.testing.assert_allclose(scorer.score(conversations, QUOTATIONS), alone, atol=0.15)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("turns", [["😀"], ["___"], ["\u200b"], ["we ___ all " * 5000] * 30], ids=range(4))
def test_any_text_gets_a_full_list(trained, kind, turns):
    (suggested,) = trained(kind).suggest([turns])
    assert sum(each.probability for each in suggested) == pytest.approx(1, abs=1e-5)


def test_suggestions_leave_out_those_to_avoid(trained):
    first, second = trained("tfidf").suggest([["cash"]] * 2, avoid=[[], [ENGLISH["cash"]]])
    assert first[0].quotation == ENGLISH["cash"]
    assert second == first[1:]


def test_pretrained_ranks_a_new_quotation_from_its_text(trained):
    offered = ["Haste makes waste, one note", "Time flies, one note"]
    lists = trained("pretrained").suggest([["we all rush"], ["we all zoom"]], 1, offered)
    assert [best.quotation for (best,) in lists] == offered


@pytest.mark.parametrize("kind", ["paper", "bert", "tfidf", "popularity"])
def test_other_kinds_rank_a_new_quotation_last_and_never_suggest_it(trained, kind):
    model = trained(kind)
    assert model.ranks([Example(("cash",), "Less is more")]).tolist() == [5]
    (suggested,) = model.suggest([["cash"]], quotations=["Less is more", "TIME FLIES!"])
    assert [each.quotation for each in suggested] == ["TIME FLIES!"]


@pytest.mark.parametrize("kind", ["pretrained", "paper"])
def test_the_gap_says_which_words_count(small, kind):
    """Both cues are in every query, in the same order: only the gap's place tells the answer."""
    examples = [
        Example((f"{filler} cash ___ {filler} we all rush",), ENGLISH["cash"])
        if number % 2
        else Example((f"{filler} cash {filler} we all rush ___",), ENGLISH["rush"])
        for number, filler in enumerate(["one", "lane", "note"] * 32)
    ]
    assert train(small(kind), examples, examples[:6]).card.valid.p_at_1 == 1


def test_quotation_vectors_are_computed_once(trained, monkeypatch):
    model = trained("pretrained")
    expected = model.suggest([["cash"]])
    monkeypatch.setattr(model.scorer.network._network, "quotation_vectors", None)
    assert model.suggest([["cash"]]) == expected


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"heads": 3}, "200 dimensions can't be split over 3 heads"), ({"epoch": 3}, "no setting 'epoch'")],
)
def test_bad_settings_name_their_cause(values, cause):
    with pytest.raises(QuotationError, match=cause):
        parse_settings(Kind.PAPER, values)


def test_importing_the_package_does_not_load_torch():
    code = "import sys, digestlab_recommenders.quotes; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
