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
