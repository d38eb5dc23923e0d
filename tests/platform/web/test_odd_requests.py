"""What no browser or well-made client sends gets a refusal, and never a server error."""

import json
import re

import pytest

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

ODD_VALUES = ["%00", "9" * 30, "%ED%A0%BD", "x" * 300]
KNOWN_KEYS = {"experiments": "running", "sends": "mailed", "users": "u0", "reads": "u0"}


def test_odd_values_in_any_address_are_no_server_error(app, admin, filled, subtests):
    for rule in app.url_map.iter_rules():
        if "GET" not in rule.methods:
            continue
        template = re.sub(r"<any\((\w+)[^>]*>", r"\1", rule.rule)
        known = KNOWN_KEYS.get(template.removeprefix("/api/v1").split("/")[1], "1")
        paths = {re.sub(r"<[^>]+>", value, template) for value in ODD_VALUES}
        paths |= {
            f"{re.sub(r'<[^>]+>', known, template)}?after={value}&q={value}" for value in ODD_VALUES[:2]
        }
        with subtests.test(rule.rule):
            assert [path for path in sorted(paths) if admin.get(path).status_code >= 500] == []


BODIES = {
    "cut short": '{"rows": [',
    "deep": "[" * 100_000 + "]" * 100_000,
    "not a number": '{"rows": [{"user_id": "u", "email": "u@example.org", "attributes": {"a": NaN}}]}',
    "endless number": '{"rows": [{"user_id": ' + "9" * 5_000 + ', "email": "u@example.org"}]}',
    "half an emoji": '{"rows": [{"user_id": "\\ud83d", "email": "u@example.org"}]}',
    "not text": b"\xff\xfe\xfd",
}


@on_sqlite
def test_a_body_that_cannot_be_read_is_refused_with_its_cause(api):
    for name, body in BODIES.items():
        response = api.post("/api/v1/users", data=body, content_type="application/json")
        assert (response.status_code, response.json["message"][:21]) == (400, "The body is not JSON:"), name
    too_large = api.post("/api/v1/users", data=" " * 17 * 2**20, content_type="application/json")
    assert (too_large.status_code, set(too_large.json)) == (413, {"status", "message", "detail"})


@on_sqlite
def test_a_call_with_only_optional_fields_needs_no_body(api, filled):
    assert api.post("/api/v1/experiments/draft/start").status_code == 202
    assert api.post("/api/v1/users").json["detail"] == {"json": {"rows": ["Field required"]}}


@on_sqlite
@pytest.mark.parametrize(
    "body",
    [{f"k{n}": 0 for n in range(1_000_000)}, {"rows": [{str(n): 0 for n in range(2_001)}]}, [[]] * 500_001],
    ids=["a million keys", "one wide row", "many lists"],
)
def test_a_body_of_too_many_values_is_refused_before_it_is_checked(api, body):
    response = api.post("/api/v1/users", data=json.dumps(body), content_type="application/json")
    assert (response.status_code, response.json["detail"]) == (413, {})


@on_sqlite
def test_only_the_first_of_many_misshapen_rows_is_described(api):
    response = api.post("/api/v1/users", json={"rows": [{"user_id": "u", "mail": "x"}] * 5_000})
    assert (response.status_code, sorted(response.json["detail"]["json"])) == (
        422,
        ["rows.0.email", "rows.0.mail"],
    )
