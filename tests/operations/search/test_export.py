"""History as JSON Lines and as CSV."""

import csv
import io
import json
from contextlib import asynccontextmanager

import httpx
import pytest
from structlog.testing import capture_logs

from pombo.domain.times import DAY
from pombo.operations.accounts import delete_account
from pombo.operations.search import export, scan
from pombo.server.front import create_front
from pombo.server.http import listen_on
from pombo.server.http.server import Server
from tests.portal.visitor import customer
from tests.support.world import URL, A, refusal, sqlite_only


@pytest.fixture
def world_options():
    return {"default_policy": "simple"}


async def lines(world, **query):
    response = await world.api.get(f"{A}/export", params=query)
    assert response.headers["content-type"] == "application/x-ndjson"
    return list(map(json.loads, response.content.splitlines()))


async def rows(world, **query):
    response = await world.api.get(f"{A}/export", params={"format": "csv", **query})
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


async def test_a_range_comes_whole_and_in_order_over_many_steps(world, monkeypatch):
    monkeypatch.setattr(export, "_STEP_DELIVERIES", 3)
    monkeypatch.setattr(scan, "_STEP_BYTES", 15)
    await world.account(envelope="none")
    await world.endpoint()
    events = await world.publish_many(12)
    times = {"since": events[1]["created_at"], "until": events[11]["created_at"]}
    plain, whole = await lines(world, **times), await lines(world, bodies=True, **times)
    assert [each["id"] for each in plain] == [each["id"] for each in events[10:0:-1]]
    assert [json.loads(each.pop("body"))["n"] for each in whole] == list(range(10, 0, -1))
    assert whole == plain
    [delivery] = plain[0]["deliveries"]
    assert (delivery["url"], delivery["attempts"][0]["status_code"]) == (URL, 200)
    await world.advance(8 * DAY)
    assert {each["body"] for each in await lines(world, bodies=True)} == {None}


async def test_csv_has_a_row_for_each_delivery_and_for_an_event_with_none(world):
    await world.account(envelope="none")
    for path in ("/a", "/b"):
        await world.endpoint(URL + path, event_types=["order.*"])
    world.sender.script(404, url=URL + "/b")
    await world.publish(data={"é": 'a,"b"'}, tags=["order:1", "eu"], channels=["shop"])
    await world.publish("unwanted")
    nobody, first, second = await rows(world, bodies=True)
    assert (nobody["type"], nobody["delivery_id"], nobody["state"]) == ("unwanted", "", "")
    assert (json.loads(first["body"]), second["body"]) == ({"é": 'a,"b"'}, "")
    names = ("tags", "url", "state", "reason", "last_status_code")
    assert [second[name] for name in names] == [
        "order:1\neu", URL + "/b", "failed", "rejected", "404"
    ]  # fmt: skip
    assert (first["channels"], nobody["channels"]) == ("shop", "")
    assert "body" not in (await rows(world))[0]
    assert len(await rows(world, tag="eu")) == len(await rows(world, type="order.*")) == 2


@sqlite_only
async def test_cells_stay_text_in_a_spreadsheet(world):
    await world.account()
    risky = ["=1+1", "+1", "-A1", "@SUM(A1)", " =1", "'a", "00123", "1e5", "1/2", "TRUE"]
    for text in [*risky, "order-1", "a=b"]:
        await world.publish(idempotency_key=text)
    cells = [row["idempotency_key"] for row in reversed(await rows(world))]
    assert cells == [*(f"'{text}" for text in risky), "order-1", "a=b"]


@sqlite_only
async def test_an_export_is_audited_and_a_bad_one_refused_before_it_starts(world):
    assert refusal(await world.api.get(f"{A}/export")) == (404, "not_found")
    await world.account()
    assert refusal(await world.api.get(f"{A}/export?format=xml")) == (422, "invalid_request")
    assert await rows(world, bodies=True, tag="private") == []
    [entry] = await world.pages("/v1/audit", action="events.exported")
    assert entry["details"] == {"format": "csv", "bodies": True, "tag": True}


@sqlite_only
@pytest.mark.parametrize("in_portal", [False, True])
async def test_an_export_breaks_off_when_its_account_is_deleted(world, monkeypatch, in_portal):
    await world.account()
    await world.publish_many(5)
    world.app = create_front(world.engine)
    visitor = await customer(world)
    path = f"{visitor.home}events/export" if in_portal else f"{A}/export"
    read = world.engine.read_in_background

    @asynccontextmanager
    async def read_and_delete():
        async with read() as tx:
            yield tx
        await delete_account(world.engine, "acme")

    monkeypatch.setattr(export, "_STEP_DELIVERIES", 1)
    monkeypatch.setattr(world.engine, "read_in_background", read_and_delete)
    server = Server(world.app, listener := listen_on("127.0.0.1", 0), max_connections=4)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}?format=jsonl"
    options = {"headers": world.api.headers, "cookies": visitor.http.cookies, "trust_env": False}
    try:
        async with httpx.AsyncClient(**options) as client:
            with capture_logs() as logs, pytest.raises(httpx.TransportError):
                await client.get(url)
    finally:
        await server.stop(0)
    why = "The account was deleted during its export."
    assert logs == [{"event": "answer broken off", "why": why, "log_level": "warning"}]
