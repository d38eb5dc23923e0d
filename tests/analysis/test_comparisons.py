import json
from dataclasses import asdict

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

from digestlab_analysis import Aggregates, Metric, aggregate, compare

RATE, RATIO, MEAN = Metric("y", "y"), Metric("y", "y", "n"), Metric("y", "y", is_rate=False)
ARMS = ["control", "arm"]


def counted(*arms):
    return {f"arm {i}": Aggregates.of_events("y", users, events) for i, (events, users) in enumerate(arms)}


@pytest.mark.parametrize(
    ("control", "arm"), [((1170, 18_000), (150, 2000)), ((9, 40), (0, 12)), ((3, 5), (7, 7))]
)
def test_one_email_each_gives_newcombes_interval_and_the_pooled_z_test(control, arm):
    (result,) = compare(counted(control, arm), RATE)

    assert result.difference_ci == pytest.approx(confint_proportions_2indep(*arm, *control, method="newcomb"))
    assert result.p_value == pytest.approx(proportions_ztest(*zip(arm, control, strict=True))[1])


def test_the_lifts_interval_is_close_to_koopmans():
    (result,) = compare(counted((1170, 18_000), (150, 2000)), RATE)

    koopman = confint_proportions_2indep(150, 2000, 1170, 18_000, compare="ratio", method="score")
    assert np.add(result.lift_ci, 1) == pytest.approx(koopman, rel=1e-3)


def test_users_who_repeat_themselves_are_worth_one_email():
    clicked, arms = np.random.default_rng(0).random(400) < 0.3, np.arange(400) % 2

    (once,) = compare(aggregate({"y": clicked}, arms, ARMS), RATE)
    (repeated,) = compare(aggregate({"y": 4 * clicked, "n": np.full(400, 4)}, arms, ARMS), RATIO)

    assert repeated.difference_ci == pytest.approx(once.difference_ci)
    assert repeated.p_value == pytest.approx(once.p_value)


def test_a_ratio_of_totals_has_the_error_of_a_regression_clustered_by_user():
    rng = np.random.default_rng(1)
    opened, arms = rng.integers(0, 6, 3000), np.arange(3000) % 5 == 0
    clicked = rng.binomial(opened, rng.beta(1, 4, 3000))
    users = np.repeat(np.arange(3000), opened)
    emails = np.concatenate([np.arange(n) < k for n, k in zip(opened, clicked, strict=True)])
    model = sm.OLS(emails.astype(float), sm.add_constant(arms[users].astype(float)))
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": users, "use_correction": False})

    (result,) = compare(aggregate({"y": clicked, "n": opened}, arms, ARMS), RATIO)

    assert result.difference == pytest.approx(expected.params[1])
    assert result.standard_error == pytest.approx(expected.bse[1])
    assert result.difference_ci == pytest.approx(expected.conf_int()[1], abs=0.002)


def test_a_mean_gets_welchs_test():
    rng = np.random.default_rng(2)
    control, arm = rng.normal(10, 1, 30), rng.normal(11, 3, 8)

    (result,) = compare({"a": Aggregates.of({"y": control}), "b": Aggregates.of({"y": arm})}, MEAN)

    expected = stats.ttest_ind(arm, control, equal_var=False)
    assert result.p_value == pytest.approx(expected.pvalue)
    assert result.difference_ci == pytest.approx(expected.confidence_interval())


def test_adjusting_matches_a_regression_with_robust_errors_whatever_else_is_in_it():
    rng = np.random.default_rng(3)
    x, arms = rng.normal(size=2000), np.arange(2000) % 10 == 0
    y = 5 + 2 * x + 0.2 * arms + rng.normal(size=2000) * (1 + arms)
    columns = {"y": y, "x": x, "twice": 2 * x, "constant": np.full(2000, 0.1)}

    (result,) = compare(aggregate(columns, arms, ARMS), MEAN, ["x", "twice", "constant"])

    expected = sm.OLS(y, sm.add_constant(np.column_stack([arms, x]))).fit(cov_type="HC2")
    assert result.adjusted_difference == pytest.approx(expected.params[1])
    assert result.adjusted_difference_ci == pytest.approx(expected.conf_int()[1], abs=0.005)


def test_more_arms_multiply_the_adjusted_p_value():
    (alone,) = compare(counted((100, 1000), (130, 1000)), RATE)
    among_three, _ = compare(counted((100, 1000), (130, 1000), (90, 1000)), RATE)

    assert among_three.p_value == pytest.approx(alone.p_value)
    assert among_three.adjusted_p_value == pytest.approx(2 * alone.adjusted_p_value)


def test_the_bayesian_figures_match_draws_from_the_posterior():
    rng = np.random.default_rng(4)
    gain = rng.beta(110.5, 890.5, 200_000) - rng.beta(100.5, 900.5, 200_000)

    (result,) = compare(counted((100, 1000), (110, 1000)), RATE)

    assert result.probability_better == pytest.approx(np.mean(gain > 0), abs=0.005)
    assert result.expected_loss == pytest.approx(np.mean(np.maximum(-gain, 0)), rel=0.03)


def test_a_rare_rate_errs_no_more_on_one_side_than_alpha_allows():
    outcomes = [(control, arm) for control in range(16, 60, 2) for arm in range(15)]
    chances = np.array(
        [stats.poisson.pmf(control, 36) * stats.poisson.pmf(arm, 4) for control, arm in outcomes]
    )
    results = [compare(counted((control, 18_000), (arm, 2000)), RATE)[0] for control, arm in outcomes]
    low, high = np.transpose([result.adjusted_difference_ci for result in results])

    assert 0.01 < np.average(low > 0, weights=chances) < 0.03
    assert 0.01 < np.average(high < 0, weights=chances) < 0.03


@pytest.mark.parametrize(
    ("arms", "reason"),
    [
        ([(0, 0), (3, 10)], "arm 0 has no users"),
        ([(3, 10), (1, 1)], "arm 1 has only one user"),
        ([(0, 10), (0, 10)], "0% in both arms"),
        ([(10, 10), (10, 10)], "100% in both arms"),
    ],
)
def test_data_that_support_no_test_give_a_reason_and_no_p_value(arms, reason):
    (result,) = compare(counted(*arms), RATE)

    assert reason in result.unavailable
    assert result.p_value is result.adjusted_p_value is result.difference_ci is None


def test_a_control_with_no_clicks_has_a_difference_and_no_lift():
    (result,) = compare(counted((0, 100), (20, 100)), RATE)

    assert result.adjusted_difference_ci[0] > 0
    assert result.lift is result.lift_ci is None
    assert "relative lift" in result.unavailable


def assert_whole_and_consistent(result):
    json.dumps(asdict(result), allow_nan=False)
    assert result.unavailable or None not in [v for k, v in vars(result).items() if k != "unavailable"]
    if result.adjusted_p_value is not None:
        for interval in filter(None, [result.adjusted_difference_ci, result.adjusted_lift_ci]):
            assert (result.adjusted_p_value < 0.05) == (not interval[0] <= 0 <= interval[1])


@given(
    st.lists(
        st.integers(0, 10**7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))),
        min_size=2,
        max_size=4,
    )
)
def test_any_counts_give_figures_that_agree_or_a_reason(arms):
    for result in compare(counted(*arms), RATE):
        assert_whole_and_consistent(result)


@pytest.mark.parametrize("metric", [RATIO, MEAN])
def test_tiny_experiments_with_covariates_give_figures_that_agree_or_a_reason(metric):
    rng = np.random.default_rng(5)
    for _ in range(400):
        arms = rng.integers(2, size=rng.integers(0, 40))
        emails = rng.integers(rng.integers(4), 4, len(arms))
        clicks = rng.binomial(emails, rng.choice([0, 0.05, 0.5, 1], 2)[arms])
        covariate = [clicks, arms, rng.random(len(arms))][rng.integers(3)]
        groups = aggregate({"y": clicks, "n": emails, "x": covariate}, arms, ARMS)
        assert_whole_and_consistent(*compare(groups, metric, ["x"]))


def test_adjusting_gives_no_lift_over_a_control_that_had_nothing():
    rng, arms = np.random.default_rng(0), np.arange(400) % 2
    past = rng.poisson(2, 400) + 0.01 * arms
    for covariate in (past, past[::-1]):
        groups = aggregate({"y": rng.poisson(covariate) * arms, "past": covariate}, arms, ARMS)

        (result,) = compare(groups, MEAN, covariates=["past"])

        assert result.adjusted_difference > 1
        assert (result.adjusted_lift, result.adjusted_lift_ci) == (None, None)
