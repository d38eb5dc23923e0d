"""The weights that `pretrained` and `cloze` give to the words of training."""

import json

import numpy as np
import pytest

from digestlab_recommenders.quotes import Example, load_model, save_model
from digestlab_recommenders.quotes.baselines import Popularity, TfidfCentroid
from digestlab_recommenders.quotes.blending import Blend
from digestlab_recommenders.quotes.neighbours import Neighbours
from digestlab_recommenders.quotes.ranking import rank_examples
from tests.support.sayings import ENGLISH, made_up

QUOTATIONS = list(ENGLISH.values())
CENTROID = TfidfCentroid.fit(made_up(64), QUOTATIONS)


class Indifferent:
    def score(self, conversations, quotations):
        return np.zeros((len(conversations), len(quotations)), np.float32)


def test_words_put_right_what_the_network_missed():
    biased = Popularity(QUOTATIONS, np.array([2, 0, 0, 0], np.float32))
    blend = Blend.fit(biased, CENTROID, made_up(40, seed=1))
    assert rank_examples(biased, QUOTATIONS, made_up(40, seed=2)).max() == 4
    assert rank_examples(blend, QUOTATIONS, made_up(40, seed=2)).max() == 1


@pytest.mark.parametrize("quotation", [ENGLISH["cash"], "Less is more"], ids=["misleading", "unknown"])
def test_words_that_do_not_help_on_validation_get_no_weight(quotation):
    right = Popularity(QUOTATIONS, np.array([2, 0, 0, 0], np.float32))
    assert Blend.fit(right, CENTROID, [Example(("rush",), quotation)]).weight == 0


def test_a_new_quotation_stands_with_the_average_known_one():
    ((*known, new),) = Blend(Indifferent(), CENTROID, 8).score([["cash"]], [*QUOTATIONS, "Less is more"])
    assert known[0] > new > max(known[1:])
    assert new == pytest.approx(np.mean(known), abs=1e-5)


def beside(count):
    """Every query has the same words, and only the one before the gap tells the quotation."""
    queries = ["rush, cash, ___ all", "cash, rush, ___ all"]
    return [Example((queries[number % 2],), QUOTATIONS[number % 2]) for number in range(count)]


def test_a_run_beside_the_gap_adds_the_logarithm_of_its_lift(tmp_path):
    Neighbours.fit(beside(6), QUOTATIONS[:2]).save(tmp_path)
    ((right, wrong),) = Neighbours.load(tmp_path, QUOTATIONS[:2]).score([["No CASH,"]], QUOTATIONS[:2])
    # The comma touched the gap 6 times, 3 with each quotation. "cash ," did 3 times, all with the first.
    assert wrong == pytest.approx(np.log1p(3 / 7 / 0.5), abs=1e-3)
    assert right - wrong == pytest.approx(np.log1p(3 / 4 / 0.5), abs=1e-3)


def test_neighbours_get_weight_where_they_alone_can_tell():
    blurred = TfidfCentroid.fit([Example(("all",), text) for text in QUOTATIONS[:2]], QUOTATIONS[:2])
    blend = Blend.fit(Indifferent(), blurred, beside(4), Neighbours.fit(beside(6), QUOTATIONS[:2]))
    assert blend.weight == 0
    assert rank_examples(blend, QUOTATIONS[:2], beside(2)).tolist() == [1, 1]


def test_a_model_saved_with_one_weight_loads(trained, tmp_path):
    save_model(trained("pretrained"), tmp_path / "model")
    (tmp_path / "model" / "blend.json").write_text(json.dumps({"weight": 8}))
    blend = load_model(tmp_path / "model").scorer
    assert (blend.weight, blend.neighbours) == (8, None)
