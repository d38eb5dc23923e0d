import re
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import inspect

from digestlab import formats
from digestlab.record.tables import Outcome, SendState
from digestlab.views.shapes import VIEWS
from tests.support.experiments import start_experiment
from tests.support.factories import make_documents, make_users, saved
from tests.support.sends import make_deliveries, make_send

MANUAL = (Path(__file__).parents[3] / "docs" / "views.md").read_text("utf-8")


def read(session, view):
    return pd.read_sql(f"SELECT * FROM report_{view}", session.connection())


def test_the_database_and_the_manual_have_every_column(session):
    inspector = inspect(session.connection())
    assert set(inspector.get_view_names()) == {view.in_sql for view in VIEWS.values()}
    for view in VIEWS.values():
        assert [column["name"] for column in inspector.get_columns(view.in_sql)] == list(view.columns)
        assert [name for name in view.columns if f"`{name}`" not in MANUAL] == []


@pytest.mark.filterwarnings("ignore:.*(rank-deficient|singular)")
def test_the_worked_example_gets_the_numbers_of_the_results_page(session, spring, cli, analyst):
    example = {"engine": session.get_bind()}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], example)
    arms, raw, adjusted, term = (example[name] for name in ("arms", "raw", "adjusted", "term"))

    results = cli.json("experiment", "results", "spring")
    for arm in results["arms"]:
        for count in ("delivered", "opened", "clicked"):
            assert arms.loc[arm["name"], count] == arm[count] > 0
    comparisons = {comparison["metric"]: comparison for comparison in results["comparisons"]}
    page = analyst.get("/experiments/spring/results").text
    for metric, comparison in comparisons.items():
        assert list(arms[metric]) == pytest.approx([comparison["control_value"], comparison["value"]])
        assert f"{100 * arms.loc['semantic', metric]:.2f}%" in page
    primary = comparisons["click_through_rate"]
    assert raw.params[term] == pytest.approx(primary["difference"])
    assert raw.bse[term] == pytest.approx(primary["standard_error"], rel=0.03)
    assert adjusted.params[term] == pytest.approx(primary["adjusted_difference"])
    assert formats.lift(raw.params[term] / raw.params["Intercept"]) in page


def test_every_view_adds_up_to_the_results(session, spring, cli):
    human = cli.json("experiment", "results", "spring")["arms"]
    everything = cli.json("experiment", "results", "spring", "--events", "all")["arms"]
    for view in ("deliveries", "users", "arm_sends"):
        totals = read(session, view).groupby("arm").sum(numeric_only=True)
        for count in ("sent", "delivered", "opened", "clicked"):
            assert list(totals[count]) == [arm[count] for arm in human], (view, count)
        assert list(totals["delivered"] - totals["observed"]) == [arm["proxied"] for arm in human]
        for count in ("opened", "clicked"):
            assert list(totals[f"any_{count}"]) == [arm[count] for arm in everything], (view, count)
    assert list(read(session, "arms").sort_values("position")["users"]) == [arm["users"] for arm in human]
    clicks = read(session, "items").query("arm == 'semantic'").groupby("position")["clicked"].sum()
    assert list(clicks) == human[1]["clicks_by_position"]


def test_an_interleaved_click_is_its_pickers_and_never_the_first_arms(session):
    users, documents = make_users(session, 1), make_documents(session, ["A", "B", "C", "D"])
    experiment = start_experiment(session, kind="interleaving")
    send = make_send(session, experiments=[experiment])
    (email,) = make_deliveries(
        session, send, users, documents[::-1], experiment.arms[0], teams="-ba-", padded=1
    )
    saved(session, Outcome(delivery_id=email.id, send_id=send.id, user_id=email.user_id, clicks=0b0110))

    items = read(session, "items").sort_values("position").fillna("")
    assert items[["position", "title", "picked_by", "padded", "clicked"]].values.tolist() == [
        [1, "D", "", 0, 0],
        [2, "C", "other", 0, 1],
        [3, "B", "control", 0, 1],
        [4, "A", "", 1, 0],
    ]
    for view in ("arm_sends", "users", "deliveries", "items"):
        clicks = read(session, view).groupby("arm")["clicked"].max()
        assert clicks.to_dict() == {"control + other": 1}, view


def test_a_send_that_never_started_is_in_no_view(session):
    users, documents = make_users(session, 4), make_documents(session, ["A"])
    experiment = start_experiment(session)
    unstarted = make_send(session, state=SendState.READY, started_at=None)
    make_deliveries(session, unstarted, users, documents, experiment.arms[0])

    assert [len(read(session, view)) for view in ("deliveries", "items", "arm_sends")] == [0, 0, 0]
    assert read(session, "users")[["counted_sends", "sent"]].values.tolist() == [[0, 0]] * 4


def test_no_view_holds_an_address_even_when_it_is_the_id(session):
    users = make_users(session, 1, key="ann@example.org") + make_users(session, 1, prefix="plain")
    experiment = start_experiment(session)
    send = make_send(session, experiments=[experiment])
    make_deliveries(session, send, users, make_documents(session, ["A"]), experiment.arms[0])

    assert set(read(session, "deliveries")["user_id"]) == {f"#{users[0].id}", "plain0"}
    for name in VIEWS:
        assert "@" not in read(session, name).to_csv()
