"""The discriminant on states whose answer is known, and what is particular to training a cloze model."""

import numpy as np
import pytest

from digestlab_recommenders.quotes import Example, train
from digestlab_recommenders.quotes.discriminant import Discriminant, Moments
from digestlab_recommenders.quotes.neural import cloze
from digestlab_recommenders.quotes.training import masked_model_for
from tests.support.sayings import ENGLISH, made_up


def fitted(states, labels, texts):
    moments = Moments.empty(len(texts), states.shape[1])
    for rows in np.array_split(np.arange(len(labels)), 3):
        moments.add(states[rows], labels[rows])
    return Discriminant.fit(moments, texts, states[:200], labels[:200])


def test_it_sees_through_noise_that_the_nearest_mean_follows():
    """Both coordinates share a large noise, and only their difference tells the quotations apart."""
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    states = 500 + rng.normal(0, 1, (2000, 1)) + rng.normal(0, 0.1, (2000, 2)) + np.outer(labels, [1, 0])
    discriminant = fitted(states[:1000], labels[:1000], np.eye(2))

    guesses = (discriminant.mapped(states[1000:]) @ discriminant.known.T).argmax(axis=1)
    assert np.mean(guesses == labels[1000:]) > 0.98
    assert np.mean((states[1000:, 0] > 500.5) == labels[1000:]) < 0.75


def test_a_new_quotation_is_placed_by_its_text():
    rng, labels = np.random.default_rng(1), np.arange(1200) % 60
    texts, turn = rng.normal(size=(70, 6)), rng.normal(size=(6, 12))
    discriminant = fitted(texts[labels] @ turn + rng.normal(size=(1200, 12)), labels, texts[:60])

    scores = discriminant.mapped(texts[60:] @ turn) @ discriminant.placed(texts[60:]).T
    assert scores.argmax(axis=1).tolist() == list(range(10))


def test_it_ranks_a_new_quotation_like_the_one_whose_words_it_has(trained):
    offered = ["Haste makes waste, one note", "Time flies, one note"]
    lists = trained("cloze").suggest([["we all rush"], ["we all zoom"]], 1, offered)
    assert [best.quotation for (best,) in lists] == offered


def test_one_example_of_each_and_none_to_validate_on_still_gives_a_model(small):
    model = train(small("cloze"), made_up(4), [Example(("cash",), "Less is more")])
    assert model.evaluate(made_up(4)).map == 1


def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(small, tmp_path, monkeypatch):
    def die(progress):
        if progress.step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(cloze, "_EXAMPLES_A_STEP", 10)
    given, checkpoint, seen = (small("cloze"), made_up(48), made_up(12, seed=1)), tmp_path / "checkpoint", []
    with pytest.raises(KeyboardInterrupt):
        train(*given, checkpoint, die)

    models = train(*given, checkpoint, seen.append), train(*given)

    assert [progress.step for progress in seen] == [3, 4, 5]
    np.testing.assert_allclose(*(each.scorer.score([["we rush"]], list(ENGLISH.values())) for each in models))


@pytest.mark.parametrize(
    ("queries", "encoder"),
    [
        (["I should have fixed the roof in May."], "FacebookAI/roberta-base"),
        (["他今天又花了很多钱，真是"], "google-bert/bert-base-chinese"),
        (["他花钱___"], "google-bert/bert-base-chinese"),
        (["On a dépensé tout l'argent du mois."], "FacebookAI/xlm-roberta-base"),
        (["今日もお金をたくさん使いました"], "FacebookAI/xlm-roberta-base"),
        (["I fixed the roof in May.", "他今天又花了很多钱"], "FacebookAI/xlm-roberta-base"),
    ],
)
def test_the_encoder_follows_the_language(queries, encoder):
    assert masked_model_for([Example((query,), "Time flies") for query in queries]) == encoder
