"""The real engine, store and API in one process, on a fake clock, with a scripted sender.

    async def test_a_503_is_retried(world):
        await world.account(policy="simple")             # "acme", unless named
        await world.endpoint()                           # active, at URL
        world.sender.script(503)                         # the next answers; after those, 200
        delivery = await world.deliver()
        await world.advance(MINUTE)
        assert await world.ending(delivery) == "delivered"

Nothing runs in the background. Every request made through `world.api`, and every coroutine given
to `world.run`, is followed by turns until there is no more to do at the present time.
"""

import asyncio
from collections import defaultdict, deque
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from random import Random

import httpx
import msgspec
import pytest

from pombo.api import create_app
from pombo.config import Settings
from pombo.destinations.webhook import Request
from pombo.domain.outcome import Outcome
from pombo.domain.times import from_datetime, to_datetime
from pombo.engine import Engine, consistency, retention, startup

API_KEY = "the-admin-key-of-the-tests-0123456789"
SECRET_KEY = "the-secret-key-of-the-tests-0123456789"
START = from_datetime(datetime(2030, 1, 7, 12, tzinfo=UTC))
URL = "https://h.test/hook"
A = "/v1/accounts/acme"
HOLD = "hold"  # As an answer: the attempt stays in flight until `world.release`.

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

_MAX_TURNS = 50_000


def stamp(time):
    return to_datetime(time).isoformat()


def moment(text):
    return from_datetime(datetime.fromisoformat(text))


def refusal(response):
    return response.status_code, response.json().get("code")


def outcome(answer):
    """An answer is a status, the name of an error, or a whole `Outcome`."""
    if isinstance(answer, Outcome):
        return answer
    return Outcome(status_code=answer) if isinstance(answer, int) else Outcome(error=answer)


class Clock:
    def __init__(self, now=START):
        self.now = now

    def __call__(self):
        return self.now


class Sent(msgspec.Struct):
    at: int
    request: Request
    answer: asyncio.Future | None = None


class StubSender:
    """Dials nothing. `sent` has every attempt, and `held` those still in flight."""

    def __init__(self, clock):
        self.sent, self.held = [], []
        self._clock = clock
        self._scripts = defaultdict(deque)
        self.usual = {None: 200}

    def script(self, *answers, url=None):
        self._scripts[url].extend(answers)

    def always(self, answer, url=None):
        self.usual[url] = answer

    def to(self, url):
        return [sent for sent in self.sent if sent.request.url == url]

    @property
    def event_ids(self):
        return [sent.request.event_id for sent in self.sent]

    async def send(self, request):
        self.sent.append(sent := Sent(self._clock(), request))
        script = self._scripts.get(request.url) or self._scripts.get(None)
        answer = script.popleft() if script else self.usual.get(request.url, self.usual[None])
        if answer == HOLD:
            sent.answer = asyncio.get_running_loop().create_future()
            self.held.append(sent)
            answer = await sent.answer
        return outcome(answer)

    async def close(self):
        self.held.clear()


class World:
    """`settings` are as in the configuration file. `app` makes the ASGI app from the engine."""

    def __init__(self, data_dir, database=None, *, app=create_app, clock=None, **settings):
        self.clock = clock or Clock()
        self.sender = StubSender(self.clock)
        self.make_app = app
        self._random = Random(0)
        self._turning = asyncio.Lock()
        self._settings = {
            "data_dir": str(data_dir),
            "database": database,
            "api_key": API_KEY,
            "secret_key": SECRET_KEY,
            **settings,
        }

    async def __aenter__(self):
        self.api = httpx.AsyncClient(
            transport=httpx.ASGITransport(self.asgi),
            base_url="http://127.0.0.1:8040",
            headers={"Authorization": f"Bearer {API_KEY}"},
            verify=False,
        )
        await self.open()
        return self

    async def __aexit__(self, *_):
        await self.crash()
        await self.api.aclose()

    @property
    def now(self):
        return self.clock.now

    async def open(self, **settings):
        self.settings = msgspec.convert(self._settings | settings, Settings)
        async with AsyncExitStack() as stack:
            store = await startup.open_store(self.settings, self.clock)
            stack.push_async_callback(store.close)
            self.engine = engine = Engine(self.settings, store, self.sender, self._random)
            stack.push_async_callback(engine.context.checker.close)
            await startup.prepare(store, self.settings, engine.vault, engine.context.cache)
            self._closing = stack.pop_all()
        self._settings |= settings
        engine.in_flight.max_attempts = min(engine.in_flight.max_attempts, 300)
        engine.watchers.append(lambda changes: changes.created and engine.inbox.wakeup.set())
        self.app = self.make_app(engine)

    async def crash(self):
        """Stop with no goodbye: the attempts in flight are never reported."""
        tasks = [*self.engine.in_flight.tasks, *self.engine.loop.lone_turns.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.sender.close()
        await self._closing.aclose()

    async def restart(self, down_for=0, **settings):
        """Crash, and come back, perhaps later or with other settings."""
        await self.crash()
        self.clock.now += down_for
        await self.open(**settings)
        await self.settle()

    async def asgi(self, scope, receive, send):
        await self.run(self.app(scope, receive, send))

    async def run(self, work):
        """Await an operation, giving it the turns that it needs."""
        wakeup, task = self.engine.inbox.wakeup, asyncio.ensure_future(work)
        task.add_done_callback(lambda _: wakeup.set())
        try:
            while not task.done():
                await wakeup.wait()
                wakeup.clear()
                if not task.done():
                    await self.settle()
        finally:
            task.cancel()
        await self.settle()
        return task.result()

    async def settle(self):
        """Run turns until nothing is left but what is held or lies in the future."""
        engine = self.engine
        async with self._turning:
            for _ in range(_MAX_TURNS):
                worked = await engine.loop.step(scan_due=True)
                if engine.loop.lone_turns:  # On SQLite, a turn that writes nothing never yields.
                    await asyncio.sleep(0)
                while len(engine.in_flight.tasks) > len(getattr(self.sender, "held", ())):
                    await asyncio.sleep(0)
                if not (worked or engine.inbox or engine.loop.lone_turns):
                    return
        raise AssertionError("the engine never comes to rest")

    async def advance(self, duration):
        """Let time pass, stopping at each moment at which an account wakes."""
        end = self.now + duration
        while True:
            await self.settle()
            if self.now >= end:
                return
            [(wake,)] = await self.sql(
                "SELECT MIN(wake_at) FROM accounts WHERE wake_at > $1", self.now
            )
            self.clock.now = min(wake or end, end)

    async def release(self, answer=200, index=0):
        """Answer an attempt that is held, by default the oldest."""
        sent = self.sender.held.pop(index)
        took = self.now - sent.at
        sent.answer.set_result(msgspec.structs.replace(outcome(answer), duration_us=took))
        await self.settle()

    async def purge(self):
        while await retention.purge(self.engine):
            pass

    async def sql(self, query, *parameters):
        async with self.engine.store.read() as tx:
            return [tuple(row) for row in await tx.fetch(query, *parameters)]

    async def count(self, table):
        [(count,)] = await self.sql(f"SELECT COUNT(*) FROM {table}")
        return count

    async def check(self):
        """Fail unless the counters equal the rows."""
        assert await consistency.problems(self.engine.store, self.settings) == []

    async def call(self, method, path, body=None, **query):
        """A request that has to succeed. A path that is not under /v1 is under acme's."""
        path = path if path.startswith("/v1") else A + path
        response = await self.api.request(method, path, json=body, params=query or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def get(self, path="", **query):
        return await self.call("GET", path, **query)

    async def account(self, account="acme", **fields):
        return await self.call("PUT", f"/v1/accounts/{account}", fields)

    async def endpoint(self, url=URL, account="acme", **fields):
        fields = {"url": url, "verified": True, **fields}
        return await self.call("POST", f"/v1/accounts/{account}/endpoints", fields)

    async def act(self, endpoint, action, **fields):
        """Test, activate, pause, recover or secret/rotate."""
        return await self.call("POST", f"{path_of(endpoint)}/{action}", fields)

    async def begin_test(self, endpoint):
        """Queue a test that will not finish at once, and give the task that waits for it."""
        queued = asyncio.Event()
        self.engine.watchers.append(lambda changes: changes.created and queued.set())
        task = asyncio.create_task(self.act(endpoint, "test"))
        await queued.wait()
        await self.settle()
        return task

    async def edit(self, endpoint, **fields):
        return await self.call("PATCH", path_of(endpoint), fields)

    async def state(self, endpoint):
        found = await self.get(path_of(endpoint))
        return found["state"], found["state_reason"]

    async def publish(self, type="order.paid", data=None, account="acme", **fields):
        fields = {"type": type, "data": {"n": 1} if data is None else data, **fields}
        return await self.call("POST", f"/v1/accounts/{account}/events", fields)

    async def publish_many(self, count, type="order.paid", account="acme"):
        results = []
        for first in range(0, count, 1000):
            numbers = range(first, min(count, first + 1000))
            events = [{"account": account, "type": type, "data": {"n": n}} for n in numbers]
            results += (await self.call("POST", "/v1/events/batch", {"events": events}))["results"]
        return results

    async def deliver(self, *arguments, **fields):
        """Publish an event that has one delivery, and give that delivery."""
        [delivery] = (await self.publish(*arguments, **fields))["deliveries"]
        return delivery

    async def delivery(self, delivery, account="acme"):
        return await self.get(f"/v1/accounts/{account}/deliveries/{delivery['id']}")

    async def ending(self, delivery, account="acme"):
        """A delivery's reason, or its state if it has none."""
        found = await self.delivery(delivery, account)
        return found["reason"] or found["state"]

    async def pages(self, path, **query):
        """All of a list."""
        found, query = [], {"limit": 500, **query}
        while True:
            page = await self.get(path, **query)
            found += page["data"]
            if page["next_cursor"] is None:
                return found
            query["cursor"] = page["next_cursor"]

    async def deliveries(self, endpoint, **query):
        return await self.pages(f"{path_of(endpoint)}/deliveries", **query)


def path_of(endpoint):
    return f"/v1/accounts/{endpoint['account']}/endpoints/{endpoint['id']}"
