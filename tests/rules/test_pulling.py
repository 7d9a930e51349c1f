from random import Random

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from pombo.engine import consistency, repairing
from tests.support.pulling import ids, new_consumer
from tests.support.world import HOLD, path_of, sqlite_only

LAPSE = 20 * SECOND  # The timeout of `standard`, and the lease's margin.


@pytest.fixture
def world_options():
    small = {"extends": "standard", "endpoint_concurrency": 2, "account_concurrency": 3}
    small |= {"max_backlog": 40, "daily_attempts": 100}
    return {"default_policy": "standard", "policies": {"small": small}}


@pytest.fixture
async def consumer(world):
    await world.account()
    return await new_consumer(world.api)


async def test_an_attempt_starts_when_it_is_fetched_and_ends_when_acknowledged(world, consumer):
    delivery = await world.deliver()
    await world.advance(HOUR)
    waiting = await world.delivery(delivery)
    assert (waiting["state"], waiting["waiting"]["reason"]) == ("pending", "consumer")
    [event] = await consumer.fetch()
    assert (await world.ending(delivery), await consumer.fetch()) == ("sending", [])
    await world.advance(3 * SECOND)
    assert await consumer.acknowledge([event]) == []
    done = await world.delivery(delivery)
    [attempt] = done["attempts"]
    assert (done["state"], round(attempt["duration_ms"], -2)) == ("delivered", 3000)
    assert await consumer.acknowledge([event]) == [event["receipt"]]
    assert world.sender.sent == []


async def test_what_is_not_acknowledged_is_offered_again_under_a_new_receipt(world, consumer):
    delivery = await world.deliver()
    [first] = await consumer.fetch()
    await world.advance(LAPSE + SECOND)
    [second] = await consumer.fetch()
    assert (second["id"], second["body"], second["attempt"]) == (first["id"], first["body"], 2)
    assert await consumer.acknowledge([first]) == [first["receipt"]]
    assert await consumer.acknowledge([second]) == []
    attempts = (await world.delivery(delivery))["attempts"]
    assert [each["cause_code"] for each in attempts] == ["not_acknowledged", None]


async def test_absence_uses_no_attempt_wakes_nothing_and_is_not_late(world, consumer):
    delivery, published_at = await world.deliver(), world.now
    await world.advance(6 * DAY)
    [(wake_at, due_at)] = await world.sql("SELECT wake_at, due_at FROM accounts WHERE id = 'acme'")
    assert wake_at >= published_at + 7 * DAY and due_at is None
    assert "pombo_oldest_due_seconds 0.0" in (await world.api.get("/metrics")).text
    assert (await world.get("/v1/trouble"))["data"] == []
    await world.advance(2 * DAY)
    ended = await world.delivery(delivery)
    assert (ended["reason"], ended["attempt_count"]) == ("expired", 0)
    assert await world.state(consumer.endpoint) == ("active", None)


async def test_a_late_fetch_is_not_counted_as_a_slow_first_attempt(world, consumer):
    await world.deliver()
    await consumer.acknowledge(await consumer.fetch())
    metrics = (await world.api.get("/metrics")).text
    assert "pombo_first_attempt_seconds_count 0.0" in metrics
    assert 'pombo_attempts_total{result="success"} 1.0' in metrics


async def test_a_batch_takes_one_slot_until_all_of_it_is_acknowledged(world, consumer):
    await world.account(policy="small")
    events = await world.publish_many(12)
    first, second = await consumer.fetch(limit=5), await consumer.fetch(limit=5)
    assert ids(first + second) == ids(events[:10])
    await consumer.acknowledge(first[:4])
    assert await consumer.fetch() == []
    await world.check()
    await consumer.acknowledge(first[4:])
    assert ids(await consumer.fetch()) == ids(events[10:])
    assert (await world.get())["usage"] == {"backlog": 7, "attempts_today": 12}


async def test_busy_webhooks_leave_a_slot_for_a_consumer(world, consumer):
    await world.account(policy="small")
    await world.endpoint("https://h.test/1")
    await world.endpoint("https://h.test/2")
    world.sender.always(HOLD)
    await world.publish_many(5)
    assert len(world.sender.held) == 2
    await consumer.acknowledge(await consumer.fetch())
    assert len(world.sender.held) == 3


async def test_an_absent_consumer_leaves_a_quarter_of_the_backlog_to_others(world, consumer):
    await world.account(policy="small")
    await world.endpoint()
    for _ in range(5):
        await world.publish_many(10)
        await world.advance(2 * MINUTE)
    assert len(world.sender.sent) == 50
    assert (await world.get(path_of(consumer.endpoint)))["backlog"] <= 30


async def test_the_quota_ends_a_batch_and_the_next_day_begins_another(world, consumer):
    await world.account(policy="small")
    sizes = []
    for _ in range(3):
        await world.publish_many(40)
        await consumer.acknowledge(batch := await consumer.fetch())
        sizes.append(len(batch))
    assert (sizes, await consumer.fetch()) == ([40, 40, 20], [])
    await world.advance(12 * HOUR)
    assert len(await consumer.fetch()) == 20


@sqlite_only
async def test_batches_shrink_while_many_events_are_in_flight_or_they_are_large(world, consumer):
    await world.publish_many(1020)
    assert [len(await consumer.fetch(limit=500)) for _ in range(3)] == [500, 500, 10]
    await world.account("large")
    other = await new_consumer(world.api, "large")
    for _ in range(6):
        await world.publish(data="x" * 1_000_000, account="large")
    assert len(await other.fetch()) == 5


async def test_an_ordered_endpoint_gives_one_at_a_time_and_retries_hold_back_the_rest(world):
    await world.account(policy="simple")
    consumer = await new_consumer(world.api, ordered=True)
    events = await world.publish_many(2)
    batch = await consumer.fetch()
    assert (ids(batch), await consumer.fetch()) == (ids(events[:1]), [])
    await consumer.fail(batch)
    assert await consumer.fetch() == []
    await world.advance(MINUTE + SECOND)
    for event in events:
        await consumer.acknowledge(batch := await consumer.fetch())
        assert ids(batch) == [event["id"]]


async def test_a_rate_counts_events_and_not_batches(world):
    await world.account()
    consumer, sizes = await new_consumer(world.api, rate_per_second=100), []
    await world.publish_many(300)
    for _ in range(50):
        await consumer.acknowledge(batch := await consumer.fetch())
        sizes.append(len(batch))
        world.clock.now += SECOND // 50
    assert 90 <= sum(sizes) <= 100


@pytest.mark.parametrize(
    ("how", "ending", "state"),
    [
        ({}, "pending", "active"),
        ({"status_code": 503}, "pending", "active"),
        ({"status_code": 404}, "rejected", "active"),
        ({"status_code": 401}, "rejected", "paused"),
        ({"status_code": 410}, "rejected", "disabled"),
    ],
)
@sqlite_only
async def test_the_policy_judges_a_failure_as_it_does_a_webhooks(world, how, ending, state):
    await world.account(policy="strict")
    consumer, delivery = await new_consumer(world.api), await world.deliver()
    await consumer.fail(await consumer.fetch(), **how)
    assert await world.ending(delivery) == ending
    assert (await world.state(consumer.endpoint))[0] == state


async def test_retry_after_is_kept_to(world, consumer):
    await world.deliver()
    await consumer.fail(await consumer.fetch(), status_code=429, retry_after_s=120)
    await world.advance(119 * SECOND)
    assert await consumer.fetch() == []
    await world.advance(2 * SECOND)
    assert len(await consumer.fetch()) == 1


async def test_a_consumer_that_works_again_catches_up(world, consumer):
    events = await world.publish_many(20)
    for pause in (10 * SECOND, 70 * SECOND, 6 * MINUTE, 0):
        while batch := await consumer.fetch():
            await consumer.fail(batch, status_code=503)
        await world.advance(pause)
    await world.advance(MINUTE + SECOND)  # The next scheduled attempts are half an hour away.
    taken = []
    while batch := await consumer.fetch():
        await consumer.acknowledge(batch)
        taken += ids(batch)
    assert sorted(taken) == sorted(ids(events))


@pytest.mark.parametrize("stop", ["pause", "/hold", "/v1/hold"])
async def test_nothing_is_fetched_while_paused_or_held_but_results_are_taken(world, consumer, stop):
    await world.publish_many(2)
    batch = await consumer.fetch(limit=1)
    await (world.act(consumer.endpoint, stop) if stop == "pause" else world.call("PUT", stop))
    assert (await consumer.fetch(), await consumer.acknowledge(batch)) == ([], [])
    await world.check()
    resuming = (
        world.act(consumer.endpoint, "activate") if stop == "pause" else world.call("DELETE", stop)
    )
    await resuming
    assert len(await consumer.fetch()) == 1


async def test_a_test_passes_when_it_is_acknowledged_and_expires_with_nobody_there(world):
    await world.account(policy="strict")
    consumer = await new_consumer(world.api, verified=False)
    test = await world.begin_test(consumer.endpoint)
    await world.advance(21 * SECOND)
    assert (await test)["reason"] == "expired"
    test = await world.begin_test(consumer.endpoint)
    [event] = await consumer.fetch()
    assert (event["type"], event["headers"]["pombo-test"]) == ("webhook.test", "true")
    await consumer.acknowledge([event])
    assert (await test)["state"] == "delivered"
    assert (await world.act(consumer.endpoint, "activate"))["state"] == "active"


async def test_a_batch_can_be_acknowledged_after_a_restart(world, consumer):
    delivery = await world.deliver()
    batch = await consumer.fetch()
    await world.restart(down_for=2 * SECOND)
    assert await consumer.acknowledge(batch) == []
    assert await world.ending(delivery) == "delivered"


async def test_a_batch_of_a_removed_endpoint_ends_and_frees_its_slot(world, consumer):
    delivery = await world.deliver()
    await consumer.fetch()
    await world.call("DELETE", path_of(consumer.endpoint))
    await world.advance(LAPSE)
    assert await world.ending(delivery) == "endpoint_removed"
    [(ledger,)] = await world.sql("SELECT ledger FROM accounts WHERE id = 'acme'")
    assert "lanes" not in ledger


@pytest.mark.parametrize(
    "damage",
    [
        "'{}'",
        "replace(ledger, '\"batches\"', '\"lost\"')",
        "replace(ledger, '\"offers_at\"', '\"lost\"')",
    ],
)
async def test_check_finds_a_damaged_lane_and_repair_keeps_its_batches(world, consumer, damage):
    await world.publish_many(5)
    batch = await consumer.fetch(limit=3)
    async with world.engine.store.write() as tx:
        await tx.fetch(f"UPDATE accounts SET ledger = {damage} WHERE id = 'acme'")
    assert await consistency.problems(world.engine.store, world.settings)
    if damage == "'{}'":
        refused = await consumer.post("fetch", wait_s=0)
        assert refused.status_code == 503 and "ledger" not in refused.text
    assert [line async for line in repairing.repair(world.engine.store, world.settings, False)]
    await world.check()
    await world.settle()
    assert await consumer.acknowledge(batch) == []
    assert len(await consumer.fetch()) == 2


@pytest.mark.slow
@sqlite_only
@pytest.mark.parametrize("seed", range(3))
async def test_no_random_history_breaks_the_counters_or_loses_a_delivery(world, seed):
    random, batches, acknowledged = Random(seed), [], set()
    await world.account(policy="small")
    await world.endpoint()
    consumers = [await new_consumer(world.api, ordered=ordered) for ordered in (False, True)]
    for _ in range(200):
        consumer, choice = random.choice(consumers), random.random()
        if choice < 0.2:
            await world.publish_many(random.choice([1, 5]), random.choice("ab"))
        elif choice < 0.5:
            batch = await consumer.fetch(limit=random.choice([1, 3, 100]))
            assert acknowledged.isdisjoint((consumer, each["id"]) for each in batch)
            batches += [(consumer, batch[:2]), (consumer, batch[2:])] if batch else []
        elif choice < 0.7 and batches:
            consumer, batch = batches.pop(random.randrange(len(batches)))
            ignored = await consumer.acknowledge(batch)
            acknowledged |= {(consumer, e["id"]) for e in batch if e["receipt"] not in ignored}
        elif choice < 0.8 and batches:
            consumer, batch = batches.pop(random.randrange(len(batches)))
            await consumer.fail(batch, status_code=random.choice([None, 500, 503]))
        elif choice < 0.85:
            await world.act(consumer.endpoint, random.choice(["pause", "activate", "activate"]))
        elif choice < 0.88:
            await world.edit(consumer.endpoint, event_types=random.choice([None, ["a"]]))
        elif choice < 0.9:
            await world.restart()
        else:
            await world.advance(random.choice([SECOND, SECOND, 2 * MINUTE, 9 * HOUR]))
        await world.check()
    await world.advance(8 * DAY)
    delivered = set()
    for consumer in consumers:
        for each in await world.deliveries(consumer.endpoint):
            assert each["state"] not in ("pending", "sending")
            delivered |= {(consumer, each["event_id"])} if each["state"] == "delivered" else set()
    assert delivered == acknowledged != set()
