"""Several running engines on one PostgreSQL, on the real clock, with one scripted receiver."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

import httpx
import msgspec

from pombo.api import create_app
from pombo.config import Settings
from pombo.domain.outcome import Outcome
from pombo.engine import Engine, consistency
from tests.support.world import API_KEY, SECRET_KEY, URL

WAIT_S = 30


async def eventually(condition):
    """For what another connection or process does, which gives no signal."""
    async with asyncio.timeout(WAIT_S):
        while True:
            value = condition()
            if value := (await value if asyncio.iscoroutine(value) else value):
                return value
            await asyncio.sleep(0.01)


class Wire:
    """Dials nothing. `peaks` has the most attempts at once for each URL, and in `all`."""

    def __init__(self):
        self.status = 200
        self.event_ids = []
        self.peaks = Counter()
        self.answering = asyncio.Event()
        self.answering.set()
        self._in_flight = Counter()

    async def send(self, request):
        self.event_ids.append(request.event_id)
        self._in_flight.update([request.url, "all"])
        self.peaks |= self._in_flight
        await self.answering.wait()
        await asyncio.sleep(0.003)  # Long enough for a second attempt to overlap it.
        self._in_flight.subtract([request.url, "all"])
        return Outcome(status_code=self.status)

    async def close(self):
        pass


class Node:
    def __init__(self, engine, api):
        self.engine, self.api = engine, api

    async def call(self, method, path, body=None, account="acme"):
        response = await self.api.request(method, f"/v1/accounts/{account}{path}", json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def customer(self, account="acme", policy="simple", urls=(URL,)):
        """An account with active endpoints, which are returned."""
        await self.call("PUT", "", {"policy": policy}, account)
        bodies = [{"url": url, "verified": True} for url in urls]
        return [await self.call("POST", "/endpoints", body, account) for body in bodies]

    async def offer(self, account="acme", **fields):
        body = {"type": "order.paid", "data": {}, **fields}
        return await self.api.post(f"/v1/accounts/{account}/events", json=body)

    async def publish(self, account="acme"):
        return await self.call("POST", "/events", {"type": "order.paid", "data": {}}, account)

    async def value(self, sql):
        async with self.engine.store.read() as tx:
            return (await tx.fetch(sql))[0][0]

    async def until(self, sql, expected):
        async def reached():
            return await self.value(sql) == expected

        await eventually(reached)

    async def delivered(self, count):
        await self.until("SELECT count(*) FROM deliveries WHERE state = 'delivered'", count)

    async def check(self):
        assert await consistency.problems(self.engine.store, self.engine.settings) == []


class Nodes(AsyncExitStack):
    def __init__(self, database):
        super().__init__()
        self.database = database
        self.wire = Wire()

    async def start(self, **settings):
        keys = {"database": self.database, "api_key": API_KEY, "secret_key": SECRET_KEY}
        opening = Engine.open(msgspec.convert(keys | settings, Settings), sender=self.wire)
        engine = await self.enter_async_context(opening)
        api = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(engine)),
            base_url="http://127.0.0.1:8040",
            headers={"Authorization": f"Bearer {API_KEY}"},
            verify=False,
        )
        return Node(engine, await self.enter_async_context(api))

    async def several(self, count=3, **settings):
        return await asyncio.gather(*(self.start(**settings) for _ in range(count)))
