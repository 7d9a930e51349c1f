"""`sending` is a running node with the real senders, whose guard allows only 127.0.0.1."""

import asyncio

import httpx
import msgspec
import pytest
from structlog.testing import capture_logs

from pombo.api import create_app
from pombo.config import Settings
from pombo.engine import Engine
from tests.support.receiver import StubResolver, write_ca_file
from tests.support.world import API_KEY, SECRET_KEY, A

POLICY = {"extends": "standard", "timeout": "60s", "schedule": ["1h"]}


class Sending:
    def __init__(self, api, resolver, logs):
        self.api, self.resolver, self.logs = api, resolver, logs
        self.changed = asyncio.Event()

    async def call(self, method, path, body=None):
        response = await self.api.request(method, A + path, json=body)
        assert response.is_success, response.text
        return response.json()

    async def endpoint(self, fields, **more):
        return await self.call("POST", "/endpoints", fields | more)

    async def test(self, endpoint):
        """The attempt of a test."""
        [attempt] = (await self.call("POST", f"/endpoints/{endpoint['id']}/test"))["attempts"]
        return attempt

    async def result(self, fields, **more):
        """The error and the cause's code of a test to a new endpoint."""
        attempt = await self.test(await self.endpoint(fields, **more))
        return attempt["error"], attempt["cause_code"]

    async def deliver(self, data, type="order.paid"):
        """Publish an event that has one delivery, and give that after its first attempt."""
        [delivery] = (await self.call("POST", "/events", {"type": type, "data": data}))[
            "deliveries"
        ]
        return await self.attempted(delivery)

    async def attempted(self, delivery):
        while not (found := await self.call("GET", f"/deliveries/{delivery['id']}"))["attempts"]:
            await self.changed.wait()
            self.changed.clear()
        return found


@pytest.fixture
def policy():
    return POLICY


@pytest.fixture
async def sending(tmp_path, policy):
    network = {"allow": ["127.0.0.1/32"], "allow_http": True, "ca_file": write_ca_file(tmp_path)}
    keys = {"data_dir": str(tmp_path), "api_key": API_KEY, "secret_key": SECRET_KEY}
    policies = {"default_policy": "patient", "policies": {"patient": policy}}
    settings = msgspec.convert({"network": network} | keys | policies, Settings)
    resolver = StubResolver()
    with capture_logs() as logs:
        async with (
            Engine.open(settings, resolver=resolver) as engine,
            httpx.AsyncClient(
                transport=httpx.ASGITransport(create_app(engine)),
                base_url="http://127.0.0.1",
                headers={"Authorization": f"Bearer {API_KEY}"},
                verify=False,
            ) as api,
        ):
            sending = Sending(api, resolver, logs)
            engine.watchers.append(lambda changes: changes.recorded and sending.changed.set())
            await sending.call("PUT", "", {})
            yield sending
    assert [line for line in logs if line["event"] == "attempt_crashed"] == []
