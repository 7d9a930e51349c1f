"""One account's trouble, or its size, stays its own; and the database going away loses nothing."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from pombo.domain.refusal import Refusal
from pombo.domain.times import DAY, MINUTE, SECOND
from pombo.models import EndpointChange, NewEvent
from pombo.operations import endpoints, publishing
from pombo.operations.history import DeliveryQuery, list_deliveries
from pombo.store import Unavailable
from tests.support.world import HOLD, URL, A, refusal

OTHER = "https://h.test/other"
EVENT = {"type": "a", "data": 1}


@pytest.fixture
async def endpoint(world):
    await world.account("other", policy="simple")
    await world.endpoint(OTHER, "other")
    await world.account(policy="simple")
    return await world.endpoint()


async def write(world, sql, *parameters):
    async with world.engine.store.write() as tx:
        await tx.fetch(sql, *parameters)


def lose_commits(world, count, *, committed):
    """The next writes end as if the connection broke just before, or just after, the commit."""
    real, left = world.engine.store.write, [count]

    @asynccontextmanager
    async def failing(*arguments, **options):
        left[0] -= 1
        async with real(*arguments, **options) as tx:
            yield tx
            if left[0] >= 0 and not committed:
                raise Unavailable("gone")
        if left[0] >= 0:
            raise Unavailable("gone")

    world.engine.store.write = failing


async def test_an_account_that_cannot_be_read_does_not_fail_the_turn_for_others(world, endpoint):
    world.sender.script(503, 503)
    waiting = await world.deliver()
    healthy = await world.deliver(account="other")
    [(sealed,)] = await world.sql("SELECT credentials FROM endpoints WHERE id = $1", endpoint["id"])
    damage = "UPDATE endpoints SET credentials = $2 WHERE id = $1"
    await write(world, damage, endpoint["id"], sealed[::-1])
    await world.restart(down_for=MINUTE)
    assert await world.ending(healthy, "other") == "delivered"

    batch = [{"account": account, **EVENT} for account in ("acme", "other")]
    bad, good = (await world.call("POST", "/v1/events/batch", {"events": batch}))["results"]
    assert bad["error"]["code"] == "account_set_aside"
    assert await world.ending(good["deliveries"][0], "other") == "delivered"

    await write(world, damage, endpoint["id"], sealed)
    await world.advance(MINUTE)
    assert await world.ending(waiting) == "delivered"
    assert world.engine.in_flight.attempts == 0


async def test_a_delivery_that_has_lost_its_body_does_not_stop_the_loop(world, endpoint):
    world.sender.script(503, 503)
    damaged = await world.deliver()
    healthy = await world.deliver(account="other")
    await write(world, "DELETE FROM bodies WHERE event_id = $1", damaged["event_id"])
    await world.advance(MINUTE)
    assert await world.ending(healthy, "other") == "delivered"
    await world.restart(down_for=DAY)
    assert await world.ending(damaged) == "expired"


@pytest.mark.parametrize("committed", [False, True])
async def test_a_publish_whose_commit_went_unanswered_is_stored_once(world, endpoint, committed):
    lose_commits(world, 1, committed=committed)
    event = await world.publish()
    await world.advance(20 * SECOND)
    assert [each["id"] for each in await world.pages("/events")] == [event["id"]]
    assert world.sender.event_ids == [event["id"]]


async def test_in_an_outage_publishes_get_503_and_results_are_kept(world, endpoint):
    world.sender.script(HOLD)
    delivery = await world.deliver()
    lose_commits(world, 5, committed=False)
    response = await world.api.post(f"{A}/events", json=EVENT)
    assert (refusal(response), response.headers["retry-after"]) == ((503, "unavailable"), "1")
    lose_commits(world, 5, committed=False)
    await world.release()
    found = await world.delivery(delivery)
    assert (found["state"], found["attempt_count"]) == ("delivered", 1)
    assert await world.count("events") == 1


async def test_a_flood_from_one_account_is_refused_before_it_crowds_out_others(world, endpoint):
    def publish(account):
        return asyncio.create_task(publishing.publish(world.engine, account, NewEvent("a", b"1")))

    await world.act(endpoint, "pause")
    flood = [publish("acme") for _ in range(10_001)]
    other = publish("other")
    with pytest.raises(Refusal, match="Try again shortly"):
        await flood.pop()
    await world.engine.loop.step(scan_due=False)
    await asyncio.wait_for(other, 5)
    assert sum(task.done() for task in flood) < 1000
    await world.run(asyncio.gather(*flood))


def rows_per_turn(world):
    counts = []
    world.engine.watchers.append(lambda changes: counts.append(len(changes.updated)))
    return counts


async def test_a_large_backlog_reads_as_cancelled_at_once_and_is_rewritten_in_batches(
    world, endpoint
):
    await world.act(endpoint, "pause")
    await world.publish_many(3000)
    counts = rows_per_turn(world)
    await endpoints.change_endpoint(world.engine, "acme", endpoint["id"], EndpointChange(URL + "2"))
    assert counts == [0]

    async def listed(state):
        query = DeliveryQuery(state=state, limit=500)
        return (await list_deliveries(world.engine, "acme", endpoint["id"], query)).data

    for _ in range(3):
        assert await listed("pending") == []
        assert [each.reason for each in await listed("cancelled")] == ["endpoint_changed"] * 500
        await world.engine.loop.step(scan_due=True)
    await world.restart()
    assert await world.sql("SELECT DISTINCT state FROM deliveries") == [("cancelled",)]
    assert 0 < max(counts) <= 500


async def test_a_large_backlog_expires_in_batches_while_others_are_served(world, endpoint):
    await world.act(endpoint, "pause")
    await world.publish_many(3000)
    world.clock.now += 8 * DAY
    counts = rows_per_turn(world)
    publish = asyncio.create_task(publishing.publish(world.engine, "other", NewEvent("a", b"1")))
    await asyncio.sleep(0)
    await world.engine.loop.step(scan_due=True)
    await asyncio.wait_for(publish, 5)
    await world.settle()
    assert max(counts) <= 501
    assert (await world.get())["usage"]["backlog"] == 0


async def test_a_node_whose_background_task_died_refuses_events_and_is_not_ready(world):
    async def fail():
        raise RuntimeError("a fault")

    await world.account()
    world.engine.own(fail())
    while await world.engine.is_ready():
        await asyncio.sleep(0)
    answer = await world.api.post("/v1/accounts/acme/events", json={"type": "a", "data": 1})
    assert answer.status_code == 503
