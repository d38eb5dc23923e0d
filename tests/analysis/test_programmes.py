import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, stats

from digestlab_analysis import Aggregates, Metric, always_valid_effects, interaction_p_value

MEAN = Metric("y", "y", is_rate=False)


@pytest.mark.parametrize("sends", [1, 5, 200])
def test_the_always_valid_p_value_is_the_inverse_of_the_mixtures_likelihood_ratio(sends):
    groups = {name: Aggregates.of_moments("y", 10**6, mean, 1) for name, mean in (("a", 1), ("b", 1.005))}

    (effect,) = always_valid_effects(groups, MEAN, sends)

    total = effect.z * sends**0.5
    ratio, _ = integrate.quad(
        lambda drift: np.exp(drift * total - drift**2 * sends / 2) * stats.norm.pdf(drift), -9, 9, points=[0]
    )
    assert effect.p_value == pytest.approx(1 / ratio)
    assert bool(effect.direction) == (effect.p_value < 0.05)


def test_an_interaction_agrees_with_a_regression():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"a": rng.integers(3, size=9000), "b": rng.integers(2, size=9000)})
    users["y"] = rng.normal(10 + 0.15 * (users["a"] == 2) * users["b"], 1)
    test = smf.ols("y ~ C(a) * b", users).fit(cov_type="HC1").wald_test_terms(scalar=True).table

    p_value = interaction_p_value(users[["y"]], users["a"], users["b"], MEAN)

    assert p_value == pytest.approx(test.loc["C(a):b", "pvalue"], rel=0.4)
    assert p_value < 0.05


def test_a_pair_of_arms_with_few_events_is_not_tested():
    arms, others = np.arange(400) % 2, np.arange(400) // 200

    assert interaction_p_value({"y": np.arange(400) % 51 == 0}, arms, others, Metric("y", "y")) is None
