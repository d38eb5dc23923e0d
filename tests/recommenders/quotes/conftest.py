from functools import cache

import pytest

from digestlab_recommenders.quotes import Kind, parse_settings, train
from tests.support.sayings import made_up, tiny_encoder

QUICK = {"epochs": 6, "batch_size": 16, "learning_rate": 5e-3, "word_dropout": 0.02, "dropout": 0.05}
SIZES = {
    "pretrained": {},
    "bert": {"hidden_size": 16},
    "paper": {"hidden_size": 16, "layers": 1, "epochs": 10},
}


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Settings of a kind that train in about a second."""
    encoder = tiny_encoder(tmp_path_factory.mktemp("encoder"))

    def settings(kind, **changes):
        neural = QUICK | SIZES[kind] | {"encoder": encoder} if kind in SIZES else {}
        neural |= {"encoder": encoder} if kind == "cloze" else {}
        return parse_settings(Kind(kind), neural | changes)

    return settings


@pytest.fixture(scope="session")
def trained(small):
    return cache(lambda kind, **changes: train(small(kind, **changes), made_up(128), made_up(40, seed=1)))
