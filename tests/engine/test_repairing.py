"""`pombo db repair`: a ledger that is rebuilt from the rows behaves as the lost one would have."""

import pytest

from pombo.domain.times import HOUR, MINUTE, SECOND
from pombo.engine import consistency, rematching, repairing
from pombo.models import EndpointChange
from pombo.operations import endpoints
from pombo.store import accounts
from tests.support.world import HOLD, URL

NEW_URL = URL + "/new"


@pytest.fixture
async def endpoint(world):
    await world.account(policy="simple")
    return await world.endpoint()


async def write(world, sql):
    async with world.engine.store.write() as tx:
        await tx.run_script(sql)


async def repair(world, remove_unreadable=False):
    lines = repairing.repair(world.engine.store, world.settings, remove_unreadable)
    return [line async for line in lines]


async def lose_and_repair(world, ledger="{"):
    await write(world, f"UPDATE accounts SET ledger = '{ledger}'")
    assert "rebuilt its ledger" in (await repair(world))[-1]
    await world.check()


async def ledger_of(world):
    async with world.engine.store.read() as tx:
        return (await accounts.get(tx, "acme")).ledger


async def test_a_healthy_database_is_left_alone(world, endpoint):
    await world.deliver()
    assert await repair(world) == []


@pytest.mark.parametrize("ledger", ["{", "{}"])
async def test_what_waited_is_sent_on_time_and_the_counts_are_as_before(world, endpoint, ledger):
    ordered = await world.endpoint(NEW_URL, ordered=True)
    await world.act(endpoint, "test")
    world.sender.script(200, 503, HOLD, url=URL)
    world.sender.script(503, url=NEW_URL)
    events = [await world.publish() for _ in range(3)]
    before, usage = await ledger_of(world), (await world.get())["usage"]

    await lose_and_repair(world, ledger)
    after = await ledger_of(world)
    assert (await world.get())["usage"] == usage
    assert after.clock >= before.clock
    for name in ("generation", "pending", "hour", "succeeded", "failed"):
        for each in (endpoint["id"], ordered["id"]):
            assert getattr(after.lanes[each], name) == getattr(before.lanes[each], name)

    await world.release()
    await world.advance(MINUTE - SECOND)
    assert len(world.sender.sent) == 5
    await world.advance(HOUR)
    assert len(world.sender.to(URL)) == 5
    sent_in_order = [each.request.event_id for each in world.sender.to(NEW_URL)]
    assert sent_in_order[1:] == [event["id"] for event in events]


async def test_an_attempt_whose_node_died_is_repeated(world, endpoint):
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await world.restart()
    await lose_and_repair(world)
    await world.advance(MINUTE)
    attempts = (await world.delivery(delivery))["attempts"]
    assert [each["error"] for each in attempts] == ["interrupted", None]


@pytest.mark.parametrize("published_since", [False, True])
async def test_deliveries_that_an_edit_cancelled_are_not_sent_to_the_new_url(
    world, endpoint, published_since
):
    world.sender.script(HOLD, url=URL)
    world.sender.always(503)
    old = [each["deliveries"][0] for each in await world.publish_many(600)]
    await endpoints.change_endpoint(world.engine, "acme", endpoint["id"], EndpointChange(NEW_URL))
    if published_since:
        await write(world, "INSERT INTO outbox (account, type, data) VALUES ('acme', 'a', '1')")
        await world.engine.loop.step(scan_due=True)
    world.sender.always(200)

    await lose_and_repair(world)
    assert await world.ending(old[-1]) == "endpoint_changed"
    await world.release(503)
    new = await world.deliver()
    await world.advance(HOUR)
    assert {await world.ending(each) for each in (old[0], old[1], old[-1])} == {"endpoint_changed"}
    assert await world.ending(new) == "delivered"
    sent = {each.request.event_id for each in world.sender.to(NEW_URL)}
    assert len(sent) == 1 + published_since


async def test_deliveries_to_a_removed_endpoint_stay_cancelled(world, endpoint):
    await world.act(endpoint, "pause")
    delivery = await world.deliver()
    await endpoints.remove_endpoint(world.engine, "acme", endpoint["id"])
    await lose_and_repair(world)
    assert await world.ending(delivery) == "endpoint_removed"


async def test_the_clock_does_not_go_back_with_the_machines(world, endpoint):
    first = await world.publish()
    world.clock.now -= MINUTE
    await lose_and_repair(world)
    second = await world.publish()
    assert [each["id"] for each in await world.pages("/events")] == [second["id"], first["id"]]


async def test_a_delivery_with_no_body_fails_and_the_rest_are_sent(world, endpoint):
    world.sender.script(503, 503)
    damaged, whole = await world.deliver(), await world.deliver()
    await write(world, f"DELETE FROM bodies WHERE event_id = '{damaged['event_id']}'")
    await world.advance(MINUTE)
    assert world.engine.context.set_aside.causes() == {"acme": "body"}
    assert "failed 1 deliveries" in (await repair(world))[0]
    await world.advance(3 * SECOND)
    assert [await world.ending(each) for each in (damaged, whole)] == ["expired", "delivered"]


async def test_an_unreadable_endpoint_is_removed_only_on_request(world, endpoint):
    await world.endpoint(NEW_URL)
    world.sender.script(503, 503)
    lost, kept = (await world.publish())["deliveries"]
    await write(world, f"UPDATE endpoints SET filter = '[' WHERE id = '{endpoint['id']}'")
    [line] = await repair(world)
    assert f"left as it is, because its endpoint {endpoint['id']}" in line
    assert await consistency.problems(world.engine.store, world.settings) != []

    await repair(world, remove_unreadable=True)
    await world.advance(MINUTE)
    assert [await world.ending(each) for each in (lost, kept)] == ["endpoint_removed", "delivered"]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM deliveries WHERE state = 'pending'",
        "UPDATE deliveries SET state = 'failed' WHERE state = 'sending'",
        "UPDATE deliveries SET generation = 9 WHERE state = 'pending'",
        "UPDATE deliveries SET due_at = due_at - 1 WHERE state = 'pending'",
        "UPDATE accounts SET backlog = 7",
        "UPDATE accounts SET wake_at = NULL",
    ],
)
async def test_a_ledger_that_can_be_read_but_is_wrong_is_rebuilt(world, endpoint, damage):
    world.sender.script(HOLD)
    await world.deliver()
    world.sender.script(503)
    await write(world, "INSERT INTO outbox (account, type, data) VALUES ('acme', 'a', '1')")
    await world.settle()
    await write(world, "DELETE FROM attempts; " + damage)
    assert len(await repair(world)) == 1
    await world.check()
    await world.advance(HOUR)
    assert (await world.get())["usage"]["backlog"] == 0


async def test_an_edit_that_was_still_being_applied_is_applied_after_a_repair(world):
    await world.account(policy="standard")
    endpoint = await world.endpoint()
    world.sender.always(503)
    await world.publish_many(rematching.PAGE_ROWS + 10, "b")
    [wanted] = await world.publish_many(1, "a")
    change = EndpointChange(event_types=["a"])
    await endpoints.change_endpoint(world.engine, "acme", endpoint["id"], change)

    await lose_and_repair(world)
    world.sender.always(200)
    world.sender.sent.clear()
    await world.advance(HOUR)
    assert world.sender.event_ids == [wanted["id"]]
