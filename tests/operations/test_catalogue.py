import json
import select
import socket
import subprocess
import sys

import pytest

from pombo.operations import catalogue
from tests.support.world import A, World, refusal

TYPE = "/v1/event-types/order.paid"
SCHEMA = {
    "type": "object",
    "required": ["lines"],
    "properties": {"lines": {"items": {"$ref": "#/$defs/line"}}, "day": {"format": "date"}},
    "additionalProperties": False,
    "$defs": {"line": {"properties": {"price": {"type": "number", "multipleOf": 0.01}}}},
}
GOOD, BAD = {"lines": [{"price": 19.99}]}, {"lines": [{}, {"price": "private"}]}

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


async def enforce(world, schema=SCHEMA):
    await world.account()
    await world.call("PUT", TYPE, {"schema": schema, "enforce": True})


async def try_publish(world, data):
    return await world.api.post(f"{A}/events", json={"type": "order.paid", "data": data})


async def test_a_type_is_put_listed_replaced_and_deleted(world):
    path = "/v1/event-types/orders/create"
    answer = await world.api.put(path, content='{"description": "New", "example": {"n": 1.50}}')
    assert '"example":{"n": 1.50}' in answer.text
    assert (await world.api.get(path)).text == answer.text
    await world.call("PUT", TYPE, {})
    await world.call("PUT", path, {"schema": True})
    blank = {"description": "", "example": None, "enforce": False}
    assert await world.pages("/v1/event-types", limit=1) == [
        {"name": "order.paid", "schema": None, **blank},
        {"name": "orders/create", "schema": True, **blank},
    ]
    await world.call("DELETE", path)
    for method in ("GET", "DELETE"):
        for missing in (path, "/v1/event-types/%00"):
            assert refusal(await world.api.request(method, missing)) == (404, "not_found")


async def test_a_schema_is_enforced_only_while_its_type_asks_for_it(world):
    await world.account()
    await world.call("PUT", TYPE, {"schema": SCHEMA})
    await world.publish(data=BAD)
    await enforce(world)
    await world.restart()
    assert refusal(await try_publish(world, BAD)) == (422, "schema_mismatch")
    await world.publish(data=GOOD)
    await world.publish("order.other", BAD)
    await world.call("DELETE", TYPE)
    await world.publish(data=BAD)


@on_sqlite
@pytest.mark.parametrize(
    ("data", "start"),
    [
        (BAD, "`data.lines[1].price`: "),
        ({}, '`data`: "lines" is a required'),
        ({"lines": [], "day": "private"}, "`data.day`: "),
        ({"lines": [], "k" * 100_000: 1}, "`data`: Additional properties"),
        (json.loads("[" * 400 + "]" * 400), "`data`: "),
    ],
)
async def test_a_mismatch_names_the_path_briefly_and_quotes_no_value(world, data, start):
    await enforce(world)
    problem = (await try_publish(world, data)).json()
    assert problem["code"] == "schema_mismatch" and problem["detail"].startswith(start)
    assert "private" not in problem["detail"] and len(problem["detail"]) < 1000


async def test_a_mismatch_in_a_batch_fails_alone(world):
    await enforce(world)
    events = [{"account": "acme", "type": "order.paid", "data": data} for data in (BAD, GOOD)]
    bad, good = (await world.call("POST", "/v1/events/batch", {"events": events}))["results"]
    assert bad["error"]["code"] == "schema_mismatch" and good["type"] == "order.paid"


@on_sqlite
@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"enforce": True}, 422, "enforce"),
        ({"schema": "{}"}, 422, "schema"),
        ({"schema": {"type": "text"}}, 422, "schema.type"),
        ({"schema": {"$ref": "#/nowhere"}}, 422, "schema"),
        ({"schema": {"pattern": r"(a+)+\1"}}, 422, "schema.pattern"),
        ({"schema": {"pattern": "((a{100}){100}){100}"}}, 422, "schema.pattern"),
        ({"schema": SCHEMA, "example": BAD}, 422, "example.lines[1].price"),
        ({"example": "x" * 110_000}, 413, "example"),
    ],
)
async def test_a_bad_entry_is_refused_by_its_field(world, body, status, field):
    response = await world.api.put(TYPE, json=body)
    assert response.status_code == status
    assert response.json()["detail"].startswith(f"`{field}`")
    assert await world.pages("/v1/event-types") == []


@on_sqlite
async def test_no_reference_is_fetched(world, tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (file.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/"):
            for keyword in ("$ref", "$schema"):
                response = await world.api.put(TYPE, json={"schema": {keyword: target}})
                assert refusal(response) == (422, "invalid_request")
        assert select.select([listener], [], [], 0)[0] == []


@on_sqlite
async def test_a_pattern_that_would_backtrack_for_ever_gets_its_answer(world):
    await enforce(world, {"pattern": "^(a+)+$"})
    response = await try_publish(world, "a" * 100_000 + "!")
    assert "does not match" in response.json()["detail"]


async def test_the_catalogue_is_bounded(world, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_EVENT_TYPES", 1)
    await enforce(world)
    assert refusal(await world.api.put(f"{TYPE}.more")) == (409, "event_type_limit")
    await world.call("PUT", TYPE, {"description": "Replacing is not adding."})


async def test_a_publish_reads_nothing_for_its_schema(world, monkeypatch):
    await enforce(world)
    with monkeypatch.context() as patch:
        patch.setattr(world.engine.store, "read", None)
        await world.publish(data=GOOD)
        assert (await try_publish(world, BAD)).status_code == 422


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_another_node_enforces_a_schema_once_it_has_refreshed(world, tmp_path, database):
    async with World(tmp_path, database) as other:
        await enforce(other)
    await world.engine.context.cache.refresh()
    assert refusal(await try_publish(world, BAD)) == (422, "schema_mismatch")


def test_the_validator_is_not_loaded_without_a_schema():
    code = "import sys, pombo.api; sys.exit('jsonschema_rs' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
