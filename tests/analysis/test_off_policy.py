import numpy as np

from benchmarks.exploration import simulate
from digestlab_analysis.off_policy import estimate_clicks


def test_the_estimates_find_what_a_recommender_would_earn():
    log, lists, truth = simulate(15_000, 3.0, np.random.default_rng(0))

    found = estimate_clicks(log, lists)

    for low, high in (found.inverse_propensity_ci, found.doubly_robust_ci):
        assert 2 * log.clicked.mean() < low < truth < high < 1.3 * low


def test_thin_data_give_no_estimate():
    found = estimate_clicks(*simulate(100, 3.0, np.random.default_rng(0))[:2])

    assert (found.doubly_robust, found.unavailable[:8]) == (None, "Too thin")
