"""What a node says to PostgreSQL, counted on the wire."""

import asyncio
import time
from contextlib import asynccontextmanager

import msgspec
import pytest

from pombo.domain.times import MILLISECOND
from pombo.engine.turn import intake
from pombo.models import NewEvent
from tests.support.nodes import eventually
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import require
from tests.support.relay import Relay
from tests.support.world import HOLD, World


@asynccontextmanager
async def relayed(url, port):
    """Gives the relay, and a URL that leads through it to that port."""
    relay = Relay(port, record=True)
    address, database = url.rsplit(":", 1)[0], url.rpartition("/")[2]
    own_port = await relay.listen()
    try:
        yield relay, f"{address}:{own_port}/{database}?sslmode=disable"
    finally:
        relay.server.close()


@pytest.fixture(params=["direct", "pgbouncer"])
def port(request, postgres):
    if request.param == "direct":
        yield postgres.port
    else:
        require("pgbouncer")
        with pgbouncer(postgres) as port:
            yield port


@pytest.fixture
async def watched(tmp_path, postgres_url, port, monkeypatch):
    """A world, with a function that runs one turn and gives its round trips."""
    monkeypatch.setattr("pombo.store.postgres.driver._WATCH_EVERY_S", 3600)
    async with relayed(postgres_url, port) as (relay, url), World(tmp_path, url) as world:

        async def turn(scan_due=False):
            await asyncio.sleep(0)  # An attempt that has just been answered reports its result.
            world.clock.now += MILLISECOND
            relay.round_trips.clear()
            await world.engine.loop.step(scan_due)
            await asyncio.sleep(0)  # The attempts that it launched begin.
            return len(relay.round_trips)

        await world.account()
        yield world, turn


def queue(world, **fields):
    new = NewEvent("order.paid", msgspec.Raw(b"{}"), **fields)
    return world.engine.inbox.publish(intake.check(world.engine.context, "acme", new))


@pytest.mark.parametrize("scan_due", [False, True])
async def test_a_publish_reaches_the_wire_in_two_round_trips(watched, scan_due):
    world, turn = watched
    await world.endpoint()
    queue(world, idempotency_key="first", tags=["order:1"])
    assert (await turn(scan_due), len(world.sender.sent)) == (2, 1)
    assert await turn(scan_due) == 2  # This records the result.

    await world.restart()  # The node has to read the account's endpoints again.
    queue(world, idempotency_key="second")
    assert (await turn(scan_due), len(world.sender.sent)) == (3, 2)


@pytest.mark.parametrize(("policy", "ordered"), [("standard", True), ("strict", False)])
async def test_each_delivery_through_one_slot_takes_three_round_trips(watched, policy, ordered):
    world, turn = watched
    await world.account(policy=policy)
    await world.endpoint(ordered=ordered)
    world.sender.script(HOLD)
    events = await world.publish_many(4)
    world.sender.held.pop().answer.set_result(200)
    assert [(await turn(), len(world.sender.sent)) for _ in range(3)] == [(3, 2), (3, 3), (3, 4)]
    assert world.sender.event_ids == [event["id"] for event in events]
    assert all(sent.request.event_id.encode() in sent.request.body for sent in world.sender.sent)


def count_statements(sent):
    """Each message is a letter and its length. A statement is run by an Execute or a Query."""
    count = at = 0
    while at < len(sent) and sent[at]:  # Those that open a connection have no letter.
        count += sent[at] in b"EQ"
        at += 1 + int.from_bytes(sent[at + 1 : at + 5])
    return count


async def test_an_idle_node_makes_at_most_30_statements_a_second(nodes, postgres, monkeypatch):
    """This counts the most that its timers allow, so a slow machine can only make it less."""
    monkeypatch.setattr("pombo.engine.turn.scans._QUIET_AFTER", 0)
    async with relayed(nodes.database, postgres.port) as (relay, url):
        node = await nodes.start(database=url)
        await node.customer()
        await eventually(lambda: node.engine.loop.idle)
        relay.round_trips.clear()
        began_s = time.monotonic()
        await asyncio.sleep(5.5)  # Every one of its timers goes off in this time.
        statements = sum(map(count_statements, relay.round_trips))
        assert 0 < statements / (time.monotonic() - began_s) <= 30
        await nodes.aclose()
