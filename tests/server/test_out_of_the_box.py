"""A real `pombo serve`, configured only to reach loopback, and receivers that `strict` fails."""

import asyncio

import httpx
import pytest

from tests.support.receiver import Receiver, reply
from tests.support.service import WAIT_S, Service

LOOPBACK = '[network]\nallow = ["127.0.0.0/8"]\nallow_http = true'
ACCOUNT = "/v1/accounts/acme"
# More than the backlog of `strict`, which is 2,000.
BURST = 2200


class Platform:
    def __init__(self, http):
        self.http = http

    async def call(self, method, path, **body):
        path = path if path.startswith("/v1") else ACCOUNT + path
        answer = await self.http.request(method, path, json=body or None)
        return answer.raise_for_status().json()

    async def add_endpoint(self, url, **fields):
        return f"/endpoints/{(await self.call('POST', '/endpoints', url=url, **fields))['id']}"

    async def publish(self):
        event = await self.call("POST", "/events", type="order.paid", data={})
        return f"/deliveries/{event['deliveries'][0]['id']}"

    async def until(self, path, condition):
        async with asyncio.timeout(3 * WAIT_S):
            while not condition(found := await self.call("GET", path)):
                await asyncio.sleep(0.05)
        return found

    async def ending(self, delivery):
        """Its state, and the status of each attempt."""
        found = await self.until(delivery, lambda it: it["state"] not in ("pending", "sending"))
        return found["state"], [attempt["status_code"] for attempt in found["attempts"]]


@pytest.fixture
async def platform(database):
    with Service(config=LOOPBACK, database=database) as service:
        options = {"headers": service.http.headers, "timeout": WAIT_S, "trust_env": False}
        async with httpx.AsyncClient(base_url=service.url, **options) as http:
            await http.put(ACCOUNT)
            yield Platform(http)


@pytest.fixture
async def receiver():
    async with Receiver() as receiver:
        yield receiver


async def test_a_burst_waits_for_a_slow_receiver(platform, receiver):
    published = asyncio.Event()

    async def slowly(request, writer):
        await published.wait()
        writer.write(reply())

    receiver.default = slowly
    endpoint = await platform.add_endpoint(receiver.url())
    events, ids = [{"account": "acme", "type": "order.paid", "data": {}}] * 200, set()
    for _ in range(BURST // len(events)):
        batch = await platform.call("POST", "/v1/events/batch", events=events)
        ids |= {event["id"] for event in batch["results"]}
    published.set()
    await platform.until(endpoint, lambda it: it["backlog"] == 0)
    assert len(ids) == BURST
    assert {request.headers["webhook-id"] for request in receiver.requests} == ids


async def test_a_200_with_a_whole_page_is_delivered_once(platform, receiver):
    receiver.default = reply(200, b"<p>Thanks</p>".ljust(20_000), {"Content-Type": "text/html"})
    await platform.add_endpoint(receiver.url())
    assert await platform.ending(await platform.publish()) == ("delivered", [200])
    assert len(receiver.requests) == 1


async def test_what_a_deploy_refused_is_retried(platform, receiver):
    receiver.script(reply(401), reply(404), reply(302, headers={"Location": "/sign-in"}))
    endpoint = await platform.add_endpoint(receiver.url())
    deliveries = [await platform.publish() for _ in range(3)]
    endings = sorted([await platform.ending(delivery) for delivery in deliveries])
    assert endings == [("delivered", [status, 200]) for status in (302, 401, 404)]
    assert (await platform.call("GET", endpoint))["state"] == "active"


async def test_adding_an_event_type_keeps_the_waiting_retries(platform, receiver):
    receiver.script(*[reply(503)] * 5)
    endpoint = await platform.add_endpoint(receiver.url(), event_types=["order.paid"])
    deliveries = [await platform.publish() for _ in range(5)]
    for delivery in deliveries:
        await platform.until(delivery, lambda it: it["attempts"])
    edited = await platform.call("PATCH", endpoint, event_types=["order.paid", "order.sent"])
    assert edited["state"] == "active"
    for delivery in deliveries:
        assert await platform.ending(delivery) == ("delivered", [503, 200])


async def test_a_receiver_with_no_code_is_set_up_from_the_portal(platform, receiver):
    link = (await platform.call("POST", "/portal-links"))["url"]
    async with httpx.AsyncClient(follow_redirects=True, timeout=WAIT_S, trust_env=False) as browser:
        home = await browser.post(link)
        csrf = home.text.split('name="csrf" value="')[1].split('"')[0]
        form = {"csrf": csrf, "url": receiver.url()}
        added = await browser.post(f"{home.url}endpoints/new", data=form)
        tested = await browser.post(added.url.copy_with(path=f"{added.url.path}/test"), data=form)
    assert "The test passed" in tested.text
    assert await platform.ending(await platform.publish()) == ("delivered", [200])
    assert not any("webhook-challenge" in request.headers for request in receiver.requests)
