"""The running engine with the real sender and clock, over TLS, to a Standard Webhooks receiver."""

import asyncio
import base64
import json

import httpx
import msgspec
import pytest
from standardwebhooks import WebhookVerificationError

from pombo.api import create_app
from pombo.config import Settings
from pombo.engine import Engine
from pombo.store.sqlite.driver import system_clock
from tests.support.receiver import (
    Receiver,
    StubResolver,
    certificate,
    reply,
    verifying,
    write_ca_file,
)
from tests.support.world import API_KEY, SECRET_KEY, A, sqlite_only

SECRET = "whsec_" + base64.b64encode(b"s" * 24).decode()
QUICK = {"extends": "strict", "schedule": ["20ms", "2s"]}


class Node:
    def __init__(self, engine):
        self.engine = engine
        self.api = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(engine)),
            base_url=f"http://127.0.0.1{A}",
            headers={"Authorization": f"Bearer {API_KEY}"},
        )
        self._recorded = asyncio.Queue()
        engine.watchers.append(self._watch)

    def _watch(self, changes):
        for each in changes.recorded:
            self._recorded.put_nowait(each.attempt)

    async def attempt(self):
        attempt = await asyncio.wait_for(self._recorded.get(), 10)
        return attempt.status_code, attempt.error

    async def post(self, path, **fields):
        response = await self.api.post(path, json=fields)
        assert response.is_success, response.text
        return response.json()

    async def endpoint(self, url, **fields):
        await self.api.put(f"http://127.0.0.1{A}", json={"policy": "quick"})
        return (
            "/endpoints/" + (await self.post("/endpoints", url=url, secret=SECRET, **fields))["id"]
        )


@pytest.fixture
def settings(tmp_path, database):
    network = {"allow": ["127.0.0.1/32"], "ca_file": write_ca_file(tmp_path)}
    keys = {"api_key": API_KEY, "secret_key": SECRET_KEY}
    places = {"data_dir": str(tmp_path), "database": database}
    return msgspec.convert(
        {"network": network, "policies": {"quick": QUICK}, **keys, **places}, Settings
    )


@pytest.fixture
async def receiver():
    async with Receiver(certificate(), default=verifying(SECRET)) as receiver:
        yield receiver


@pytest.fixture
async def node(settings, receiver):
    async with Engine.open(settings, resolver=StubResolver()) as engine:
        yield Node(engine)


async def test_an_endpoint_is_verified_and_then_gets_the_exact_bytes_through_a_retry(
    node, receiver
):
    endpoint = await node.endpoint(receiver.url("/p?a=1%3A2", "h.test"))
    receiver.script(reply(200))
    assert (await node.post(f"{endpoint}/test"))["reason"] == "challenge_mismatch"
    assert (await node.post(f"{endpoint}/test"))["state"] == "delivered"
    await node.post(f"{endpoint}/activate")

    data = '{"z":1,"a":1.10,"n":1e308,"id":9007199254740993, "s":"😱 ação \\u0000"}'.encode()
    receiver.script(b"garbage\r\n\r\n")
    await node.api.post("/events", content=b'{"type":"a","data":%b}' % data)
    attempts = [await node.attempt() for _ in range(4)]
    assert attempts[2:] == [(None, "invalid_response"), (200, None)]
    challenges = [request.headers.get("webhook-challenge") for request in receiver.requests]
    assert (len(set(challenges[:2])), challenges[2:]) == (2, [None, None])
    for request in receiver.requests[2:]:
        request.verify(SECRET)
        assert (request.method, request.path) == ("POST", "/p?a=1%3A2")
        assert request.body.endswith(b'"data":%b}' % data)
        assert json.loads(request.body)["id"] == request.headers["webhook-id"]


@sqlite_only
async def test_a_receiver_with_the_old_secret_works_until_the_grace_ends(node, receiver):
    endpoint = await node.endpoint(receiver.url())
    new = (await node.post(f"{endpoint}/secret/rotate"))["secret"]
    assert (await node.post(f"{endpoint}/test"))["state"] == "delivered"
    (await receiver.next()).verify(new)

    newest = (await node.post(f"{endpoint}/secret/rotate", grace="0s"))["secret"]
    receiver.script(verifying(newest))
    assert (await node.post(f"{endpoint}/test"))["state"] == "delivered"
    request = await receiver.next()
    for secret in (SECRET, new):
        with pytest.raises(WebhookVerificationError):
            request.verify(secret)


@sqlite_only
async def test_a_retry_six_minutes_after_the_first_attempt_verifies(settings, receiver):
    receiver.script(reply(503))
    behind = [6 * 60 * 1_000_000]
    async with Engine.open(settings, lambda: system_clock() - behind[0], StubResolver()) as engine:
        node = Node(engine)
        await node.endpoint(receiver.url(), verified=True)
        await node.api.put(f"http://127.0.0.1{A}", json={"policy": "strict"})
        await node.post("/events", type="a", data=1)
        assert await node.attempt() == (503, None)
        behind[0] = 0
        assert await node.attempt() == (200, None)
    with pytest.raises(WebhookVerificationError, match="too old"):
        receiver.requests[0].verify(SECRET)


@sqlite_only
async def test_a_name_for_a_loopback_address_that_is_not_allowed_pauses_the_endpoint(
    settings, receiver, capsys
):
    settings = msgspec.structs.replace(settings, network=type(settings.network)())
    async with Engine.open(settings, resolver=StubResolver()) as engine:
        node = Node(engine)
        endpoint = await node.endpoint(receiver.url("/hook?token=CANARY", "h.test"), verified=True)
        event = await node.post("/events", type="a", data=1)
        assert await node.attempt() == (None, "unsafe_address")
        assert (await node.api.get(endpoint)).json()["state_reason"] == "unsafe_address"
        shown = await node.api.get(f"/deliveries/{event['deliveries'][0]['id']}")
    assert receiver.connections == 0
    assert "CANARY" not in shown.text + "".join(capsys.readouterr())


async def test_stopping_lets_an_attempt_finish_and_records_it(settings, receiver):
    async def once_stopping(request, writer):
        await stopping.wait()
        writer.write(reply())

    stopping = asyncio.Event()
    receiver.script(once_stopping)
    async with Engine.open(settings, resolver=StubResolver()) as engine:
        node = Node(engine)
        await node.endpoint(receiver.url(), verified=True)
        await node.post("/events", type="a", data=1)
        await receiver.next()
        stopping.set()
    assert await node.attempt() == (200, None)
