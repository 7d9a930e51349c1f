"""Searching, telling and exporting, through the command and so through the client."""

import csv
import json

import httpx
import pytest

from pombo import AsyncPombo, Pombo, PomboError
from tests.support.using import ended


def test_an_event_is_tagged_found_and_told(run, pombo, account, endpoint, receiver):
    pombo.create_endpoint(account, receiver.url + "/other", event_types=["refund.*"])
    tag = f"order:{account}"
    [event] = run.json("publish", account, "invoice.paid", '{"who": "Zoë"}', "--tag", tag)
    line = {"account": account, "type": "other", "data": 1, "tags": ["from-file"]}
    run("publish", "--file", "-", input=json.dumps(line))
    ended(pombo, account, pombo.get_event(account, event["id"]).deliveries[0])
    for arguments in (
        ["search", tag],
        ["search", event["deliveries"][0]["id"]],
        ["search", "ZOË", "--account", account],
        ["list", account, "--type", "invoice.*", "--tag", tag, "--contains", "who"],
    ):
        assert [each["id"] for each in run.json("events", *arguments)] == [event["id"]]
    assert len(run.json("events", "list", account, "--tag", "from-file")) == 1
    assert "Give --account" in run("events", "search", "Zoë").stderr
    told = run("events", "story", account, event["id"]).stdout
    assert f"({endpoint.id}): arrived." in told
    assert "not sent, because it does not take this type." in told


def test_trouble_names_a_paused_endpoint(run, pombo, account, endpoint):
    pombo.pause_endpoint(account, endpoint.id)
    event = pombo.publish(account, "a", 1)
    [row] = run.json("trouble", "--account", account)
    assert (row["endpoint_id"], row["stuck"], row["waiting_for"]) == (endpoint.id, 1, "pause")
    assert account in run("trouble", "--by", "account", "--period", "day").stdout
    assert "pending, waiting for pause" in run("events", "story", account, event.id).stdout


def test_an_export_is_written_whole_or_not_at_all(run, pombo, account, tmp_path):
    events = pombo.publish_batch({"account": account, "type": "a", "data": n} for n in range(250))
    newest_first, path = [event.id for event in reversed(events)], tmp_path / "out.CSV"
    lines = run("events", "export", account, "--since", "1h").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == newest_first
    run("events", "export", account, "--bodies", "-o", path)
    assert "not_found" in run("events", "export", "nobody", "-o", path, exits=1).stderr
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert [row["event_id"] for row in csv.DictReader(file)] == newest_first
    assert list(tmp_path.iterdir()) == [path]


async def test_the_asyncio_client_streams_an_export(service, account):
    async with AsyncPombo(service.url, service.api_key) as pombo:
        event = await pombo.publish(account, "a", 1, tags=["t"])
        pieces = [piece async for piece in pombo.export_events(account, tag="t")]
        assert json.loads(b"".join(pieces))["id"] == event.id
        with pytest.raises(PomboError, match="not_found"):
            await anext(pombo.export_events("nobody"))


def test_an_export_that_breaks_off_raises():
    def broken():
        yield b"one\n"
        raise httpx.RemoteProtocolError("incomplete chunked read")

    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=broken()))
    with Pombo("http://127.0.0.1:1", "key", transport=transport) as pombo:
        pieces = pombo.export_events("acme")
        assert next(pieces) == b"one\n"
        with pytest.raises(PomboError, match="connection_error"):
            next(pieces)
