"""Tables whose rows are not what their ids say, and winners that do harm."""

import numpy as np
import pandas as pd
import pytest

from digestlab_analysis import analyze
from digestlab_analysis.errors import RepeatedUsersError


def table(users, rows_each=1):
    """`user` is each row's true user, the first half of whom are the control."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(2 * users), rows_each)
    arm = np.where(user < users, "control", "new")
    return pd.DataFrame({"arm": arm, "y": random.random(len(user)) < np.where(arm == "new", 0.4, 0.2)}), user


def decide(frame, metrics=("y",), **options):
    return analyze(frame, arm="arm", control="control", metrics=metrics, **options).verdict


def test_a_row_number_is_not_taken_for_the_user():
    frame, user = table(60, 20)
    frame = frame.assign(user_id=user, id=range(len(frame)), session=np.arange(len(frame)) // 2)
    for false_id in ("id", "session"):
        with pytest.raises(RepeatedUsersError, match="user_id has 120 repeated"):
            decide(frame, id=false_id)
    assert decide(frame, id="user_id").arm == "new"


@pytest.mark.parametrize(("users", "rows_each", "prefix"), [(60, 20, ""), (500, 1, "x"), (500, 3, "x")])
def test_ids_that_recur_in_each_arm_are_refused_under_any_name(users, rows_each, prefix):
    frame, user = table(users, rows_each)
    with pytest.raises(RepeatedUsersError, match="same values in several arms"):
        decide(frame.assign(who=[f"{prefix}{each % users}" for each in user]))


def test_categories_with_many_values_are_not_taken_for_users():
    (frame, user), random = table(2000), np.random.default_rng(1)
    drawn = {f"c{values}": random.integers(0, values, len(frame)) for values in (40, 300, 2000, 9000)}
    assert decide(frame.assign(**drawn, stratum=18 + user % 50)).arm == "new"


def test_an_arm_that_raises_what_should_be_low_does_not_win():
    frame, _ = table(2000)
    harmed = np.random.default_rng(1).random(len(frame)) < np.where(frame["arm"] == "new", 0.2, 0.02)
    verdict = decide(frame.assign(cancelled=harmed), ["y", "cancelled"], lower_is_better=["cancelled"])
    assert (verdict.decision, verdict.arm) == ("inconclusive", None)
    assert "raises cancelled" in verdict.reason
    assert "also lowers stayed" in decide(frame.assign(stayed=~harmed), ["y", "stayed"]).reason
