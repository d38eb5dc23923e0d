"""Tables on which a plain test would ship the wrong arm. All the data is simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from digestlab_analysis import AnalysisError, Summary, analyze, analyze_counts, analyze_summaries


def run(frame, metric="clicked", **settings):
    return analyze(frame, arm="arm", control="old", metrics=[metric], **settings)


def emails(seed=0, users=400, weeks=12):
    """A row an email, of readers with strong habits and arms that make no difference."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), weeks)
    clicked = rng.random(len(user)) < rng.beta(0.5, 2, users)[user]
    week = np.tile(np.arange(weeks), users)
    arm = np.where(user % 2, "new", "old")
    return pd.DataFrame({"user_id": user, "arm": arm, "week": week, "clicked": clicked.astype(int)})


def two_arms(old, new, metric):
    return pd.DataFrame({"arm": ["old"] * len(old) + ["new"] * len(new), metric: [*old, *new]})


@pytest.mark.parametrize("header", ["user_id", "Customer ID", "Adresse e-mail", "id", "distinct_id", "who"])
def test_repeated_users_are_refused_whatever_their_column_is_called(header):
    frame = emails().rename(columns={"user_id": header})
    frame["message_id"] = range(len(frame))

    with pytest.raises(AnalysisError, match=rf"{header} has 400 repeated ids, such as '0' \(12 rows\)"):
        run(frame)
    assert run(frame, id="").arms[0].users == 2400


def test_columns_that_repeat_and_name_no_user_are_let_be():
    rng, frame = np.random.default_rng(0), emails(users=4000, weeks=1).drop(columns="user_id")
    frame = frame.assign(
        campaign_id=7,
        customer=rng.choice(["new", "returning"], 4000),
        postcode=rng.integers(900, size=4000),
        sent_at=[f"{9 + (arm == 'new')}:{rng.integers(60):02}" for arm in frame["arm"]],
    )

    assert [arm.users for arm in run(frame).arms] == [2000, 2000]
    assert run(frame.assign(user_id=range(4000), account_id=frame["postcode"])) == run(frame)


def test_a_rate_over_rows_has_the_error_of_a_regression_clustered_by_user():
    frame = emails().sample(frac=0.8, random_state=0)

    analysis = run(frame, id="user_id")

    fit = smf.ols("clicked ~ C(arm, Treatment('old'))", frame)
    expected = fit.fit(cov_type="cluster", cov_kwds={"groups": frame["user_id"], "use_correction": False})
    assert [arm.users for arm in analysis.arms] == [200, 200]
    assert analysis.comparisons[0].difference == pytest.approx(expected.params.iloc[1])
    assert analysis.comparisons[0].standard_error == pytest.approx(expected.bse.iloc[1])


def test_by_user_few_tests_of_nothing_find_something_and_by_row_many_do():
    def findings(column):
        verdicts = [run(emails(seed), id=column).verdict.decision for seed in range(100)]
        return 100 - verdicts.count("inconclusive")

    assert findings("user_id") <= 9 < 25 <= findings("")


def test_a_number_is_added_up_for_each_user():
    frame = emails().assign(spend=lambda rows: rows["clicked"] * (rows["week"] + 2.5))
    totals = frame.groupby(["arm", "user_id"])["spend"].sum()

    (comparison,) = run(frame, "spend", id="user_id").comparisons

    assert comparison.p_value == pytest.approx(
        stats.ttest_ind(totals["new"], totals["old"], equal_var=False)[1]
    )


def test_users_in_two_arms_are_counted_and_left_out_and_many_leave_no_winner():
    frame = emails(weeks=1).assign(user_id=lambda rows: "u" + rows["user_id"].astype(str) + "@example.org")

    def with_strays(count):
        strays = frame[frame["arm"] == "old"].head(count).assign(arm="new", clicked=1)
        return pd.concat([frame, strays.assign(user_id=strays["user_id"].str.upper())])

    with pytest.raises(AnalysisError, match="5 repeated ids"):
        run(with_strays(5))
    few, many = (run(with_strays(count), id="user_id") for count in (5, 45))
    assert [arm.users for arm in few.arms] == [195, 200]
    assert few.warnings == ("5 users are in more than one arm, and are left out.",)
    assert (many.verdict.decision, "45 of the 400 users" in many.verdict.reason) == ("invalid", True)


def test_an_arm_does_not_win_by_losing_rows_or_by_copied_ones():
    frame = emails(users=2000)
    keen = frame.groupby("user_id")["clicked"].transform("mean") > 0.3
    driven_away = frame[(frame["arm"] == "old") | (frame["week"] < 1) | keen]
    assert "but not for each user" in run(driven_away, id="user_id").verdict.reason

    orders = emails(weeks=1).assign(spend=lambda rows: 10.0 + rows["user_id"] // 2 % 7)
    pasted_twice = pd.concat([orders, orders[orders["arm"] == "new"]])
    assert "200 rows are exact copies" in run(pasted_twice, "spend", id="user_id").verdict.reason


def test_a_covariate_has_one_value_a_user():
    frame = emails().assign(age=lambda rows: rows["user_id"] % 37)

    assert "1 covariate" in run(frame, id="user_id", covariates=["age"]).comparisons[0].method
    with pytest.raises(AnalysisError, match="week changes between the rows of 400 users"):
        run(frame, id="user_id", covariates=["week"])


def test_empty_cells_give_no_verdict_until_their_meaning_is_given():
    frame = two_arms([20, 30] * 40 + [None] * 220, [40, 50] * 5 + [None] * 290, "revenue")

    untold, zero, skip = (run(frame, "revenue", missing=missing) for missing in (None, "zero", "skip"))

    assert (untold.verdict.decision, "(old 220, new 290)" in untold.verdict.reason) == ("invalid", True)
    assert (zero.verdict.decision, zero.comparisons[0].value) == ("keep-control", pytest.approx(1.5))
    assert (skip.comparisons[0].value, "are not alike" in skip.warnings[1]) == (pytest.approx(45), True)
    assert (skip.verdict.decision, "lack revenue (old 220, new 290)" in skip.verdict.reason) == (
        "invalid",
        True,
    )


def test_skipping_names_a_winner_when_the_arms_lack_values_alike():
    frame = two_arms([20, 30] * 40 + [None] * 220, [40, 50] * 42 + [None] * 216, "revenue")

    assert run(frame, "revenue", missing="skip").verdict.arm == "new"


def test_where_lower_is_better_everything_that_says_better_turns_round():
    users, events = dict.fromkeys("abc", 1000), {"left": {"a": 100, "b": 60, "c": 30}}
    stayed = {"stayed": {arm: 1000 - count for arm, count in events["left"].items()}}

    more, less = (analyze_counts(users, events, lower_is_better=names) for names in ([], ["left"]))

    assert (more.verdict.decision, less.verdict.arm) == ("keep-control", "c")
    assert more.verdict.reason.endswith("For left, more is taken as better.")
    assert less.verdict.reason.startswith("Ship c: it lowers left by 70.0%")
    turned, mirror = less.comparisons[0], analyze_counts(users, stayed).comparisons[0]
    assert turned.probability_better == pytest.approx(mirror.probability_better)
    assert turned.expected_loss == pytest.approx(mirror.expected_loss)
    with pytest.raises(AnalysisError, match="the metrics are left"):
        analyze_counts(users, events, lower_is_better=["lft"])


def test_an_arm_or_the_rows_with_none_can_be_left_out():
    frame = emails(weeks=1)
    extra = pd.concat([frame, frame.head(30).assign(arm="Staff"), frame.head(4).assign(arm=None)])

    assert run(extra, without_arms=["staff", ""]).comparisons == run(frame).comparisons
    for names, cause in (
        (["staff"], "empty in 4 rows"),
        (["stuff"], "no such arm"),
        (["old"], "the control"),
    ):
        with pytest.raises(AnalysisError, match=cause):
            run(extra, without_arms=names)


def test_a_lift_is_never_said_to_go_below_all_of_the_control():
    old, new = [8, 12] * 50, [0] * 99 + [90]

    (spend,) = run(two_arms(old, new, "spend"), "spend").comparisons
    (profit,) = run(two_arms(old, [-1, *new[1:]], "profit"), "profit").comparisons
    (loss,) = analyze_summaries({"a": Summary(99, 5, 1), "b": Summary(99, -5, 1)}).comparisons

    assert spend.lift_ci[0] == spend.adjusted_lift_ci[0] == -1
    for signed in (profit, loss):
        assert signed.unavailable.startswith("the arm's value")
        assert (signed.lift_ci, signed.adjusted_lift_ci, signed.difference_ci[1] < 0) == (None, None, True)


def test_a_rate_does_not_win_because_a_join_repeated_one_arms_clicks():
    frame = emails(users=4000, weeks=1)
    clicks = frame[(frame["arm"] == "new") & (frame["clicked"] == 1)]
    assert run(pd.concat([frame, clicks]), id="user_id").verdict.decision == "invalid"

    frame = emails(users=4000, weeks=2)
    better = frame.assign(clicked=frame["clicked"] | (frame["user_id"] % 10 == 1))
    mailed_more = better[(better["arm"] == "new") | (better["week"] == 0)]
    assert run(mailed_more, id="user_id").verdict.arm == "new"
