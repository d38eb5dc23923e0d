import pytest
from sqlalchemy import select

from digestlab.metrics.tables import Conversion
from tests.support.factories import make_users
from tests.support.metrics import on_sqlite

HEADER = "user_id,name,converted_at,value,conversion_id"


@pytest.fixture
def load(session, cli, tmp_path):
    make_users(session, 3)

    def load(*rows, header=HEADER, run=cli.json):
        (tmp_path / "orders.csv").write_text("\n".join([header, *rows]) + "\n", "utf-8")
        return run("import", "conversions", tmp_path / "orders.csv")

    return load


def values(session):
    return sorted(session.scalars(select(Conversion.value)))


def test_none_counts_twice_by_file_or_api_with_an_id_or_without(session, api, load):
    rows = "u0,purchase,2026-02-01 10:00,50,1001", "u1,Purchase,2026-02-02,20,", "u2,renewal,2026-02-03,,"
    assert (load(*rows, rows[1])["created"], load(*rows)["created"]) == (3, 0)

    again = [
        {"user_id": "u0", "name": "purchase", "converted_at": "2026-02-01T10:00Z", "value": 50},
        {"user_id": "u1", "name": "purchase", "converted_at": "2026-02-02", "value": 20, "conversion_id": 7},
    ]
    report = api.post("/api/v1/conversions", json={"rows": again}).json

    assert (report["created"], report["updated"], report["unchanged"]) == (0, 1, 1)
    assert load(*rows, "u0,purchase,2026-02-01 10:00,50,1001.0")["created"] == 0
    assert values(session) == [0, 20, 50]


def test_an_id_corrects_its_conversion_and_a_refund_under_it_stands_beside_it(session, load):
    load("u0,purchase,2026-02-01,50,a")

    report = load("u0,purchase,2026-02-01,45,a", "u0,purchase,2026-02-09,-15,a")

    assert (report["created"], report["updated"], values(session)) == (1, 1, [-15, 45])


@on_sqlite
def test_what_would_be_misread_is_refused_or_pointed_out(session, cli, load):
    assert "differ elsewhere" in load(
        "u0,purchase,2026-02-01,5,a", "u1,purchase,2026-02-01,5,a", run=cli.refused
    )
    assert "not a known user" in load("guest,purchase,2026-02-01,5,", run=cli.refused)
    shop = "Customer ID;Event;Date;Amount;Currency"
    assert load("u0;Purchase;13/02/2026;1.234,50;EUR", header=shop)["created"] == 1
    assert "EUR and USD" in load("u1;Purchase;14/02/2026;9,90;USD", header=shop, run=cli.refused)

    notes = " ".join(load("u0,purchase,2026-02-13,99,", "u0,purchase,2062-02-13,1,")["notes"])

    assert all(part in notes for part in ("Dated in the future: 1", "but another value: 1"))
    assert values(session) == [1, 99, 1234.5]
    notes = " ".join(
        load("u1,gift,2026-02-01,n/a,", "u2,gift,2026-02-01,5,", "u0,refund,2026-02-02,-1,")["notes"]
    )
    assert all(part in notes for part in ("With no value, or zero: 1", "All are refunds"))
    cli("metric", "create", "revenue", "--conversion", "Purchase", "--measure", "sum")
    assert cli.json("metric", "list")[-1]["known_until"].startswith("2026-02-13")


@on_sqlite
def test_a_users_conversions_are_exported_with_them_and_erased_for_good(session, cli, load):
    rows = "u0,purchase,2026-02-01,50,a", "u1,purchase,2026-02-01,20,b"
    load(*rows)
    assert [row["value"] for row in cli.json("user", "export", "u0")["conversions"]] == [50]

    cli("user", "erase", "u0", "--yes")

    assert (load(*rows)["erased"], values(session)) == (1, [20])


@on_sqlite
@pytest.mark.parametrize(
    ("header", "cell"),
    [("Amount (EUR)", "12.50"), ("amount_cents", "1250"), ("totalInCents", "1250"), ("Value USD", "12.5")],
)
def test_a_unit_in_the_header_is_understood(session, load, header, cell):
    load(f"u0,purchase,2026-02-01,{cell}", header=f"user_id,name,date,{header}")

    assert values(session) == [12.5]


@on_sqlite
@pytest.mark.parametrize(
    ("header", "cell", "question"),
    [
        ("Net sales", "12", "--column value="),
        ("Importe", "12.50", "--column value="),
        ("Amount (EUR),Amount (USD)", "10,11", "could be value"),
        ("amount_cents,currency", "1200,jpy", "has none"),
        ("value,charge_state", "5,failed", "--column status="),
        ("value,refunded", "50,20\nu0,purchase,2026-02-02,-20,", "come off twice"),
        ("value,paid", "5,false", "--column status="),
        ("value,status,Payment Status", "5,completed,failed", "--column status="),
        ("value,status", "5,gold", "--column status="),
        ("value,status", "5,paid\nu1,purchase,2026-02-01,5,disputed", "“disputed” is not understood"),
    ],
)
def test_a_column_in_doubt_stops_the_import(session, cli, load, header, cell, question):
    said = load(f"u0,purchase,2026-02-01,{cell}", header=f"user_id,name,date,{header}", run=cli.refused)

    assert (question in said, values(session)) == (True, [])


@on_sqlite
def test_a_question_can_be_answered(session, cli, load):
    def answering(*arguments):
        return cli.json(*arguments, "--column", "value=Net sales", "--column", "status=")

    load("u0,purchase,2026-02-01,12,gold,3", header="user_id,name,date,Net sales,status,seats", run=answering)
    load("u1,signup,2026-02-01,3,Ohio", header="user_id,name,date,seats,state")

    assert values(session) == [0, 12]


def test_only_payments_that_went_through_count(session, load):
    header = f"{HEADER},Financial Status,Refunded Amount"
    statuses = [
        "Paid,0",
        "wc-processing,",
        "partially_refunded,1",
        "failed,",
        "On hold,",
        "refunded,",
        "paid,70",
    ]
    rows = [f"u0,purchase,2026-02-01,{10 * n},o{n},{status}" for n, status in enumerate(statuses, 1)]
    rows += ["u0,purchase,2026-01-31,10,o1,failed,", "u1,cancellation,2026-02-01,,,canceled,"]

    report = load(*rows, header=header)

    assert values(session) == [0, 10, 20, 29]
    assert "Not counted, being refunded: 2." in report["notes"]
    assert load(*rows, header=header)["unchanged"] == len(rows)
    later = "u0,purchase,2026-02-01,10,o1,refunded,", "u0,purchase,2026-02-01,20,o2,pending,"
    assert (load(*later, header=header)["updated"], values(session)) == (1, [0, 20, 29])


@on_sqlite
def test_a_refund_with_a_row_of_its_own_comes_off_once(session, load):
    rows = "u0,purchase,2026-02-01,50,a,refunded", "u0,purchase,2026-02-03,-50,b,refunded"

    load(*rows, header=f"{HEADER},status")
    load(rows[0], header=f"{HEADER},status")

    assert values(session) == [-50, 50]


@on_sqlite
@pytest.mark.parametrize(("beside", "counted"), [("succeeded", [1]), ("completed", [1, 2])])
def test_processing_means_what_its_shop_means(session, load, beside, counted):
    load(
        f"u0,purchase,2026-02-01,1,,{beside}",
        "u1,purchase,2026-02-01,2,,processing",
        header=f"{HEADER},status",
    )

    assert values(session) == counted


@on_sqlite
def test_a_currency_is_remembered_wherever_it_was_written(session, cli, load):
    load("u0,purchase,2026-02-01,$5,")
    assert "$ and EUR" in load("u1,purchase,2026-02-01,€6,", run=cli.refused)
    load("u1,purchase,2026-02-02,7,cad", header="user_id,name,date,value,currency")

    said = load("u2,purchase,2026-02-03,8", header="user_id,name,date,Amount (USD)", run=cli.refused)

    assert ("CAD and USD" in said, values(session)) == (True, [5, 7])
