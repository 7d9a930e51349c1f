"""On PostgreSQL, a node runs turns for different accounts at the same time."""

import asyncio

import pytest

from pombo.store import Unavailable
from pombo.store.turn import changes
from tests.support.nodes import Nodes, eventually


@pytest.fixture
async def nodes(postgres_url):
    async with Nodes(postgres_url) as nodes:
        yield nodes


@pytest.fixture
async def node(nodes):
    node = await nodes.start()
    for account in ("acme", "other"):
        await node.customer(account)
    return node


@pytest.fixture
def before_writing(monkeypatch):
    """A list for coroutine functions. Each is awaited by one turn that stores events."""
    steps, write = [], changes.write

    async def interrupted(tx, changed, *more):
        if changed.events and steps:
            await steps.pop(0)()
        await write(tx, changed, *more)

    monkeypatch.setattr(changes, "write", interrupted)
    return steps


async def test_a_turn_that_waits_delays_only_its_own_account(nodes, node, before_writing):
    before_writing.append((go_on := asyncio.Event()).wait)
    first = asyncio.create_task(node.publish())
    await eventually(lambda: not before_writing)
    second = asyncio.create_task(node.publish())
    other = await node.publish("other")
    await node.delivered(1)
    assert (nodes.wire.event_ids, first.done(), second.done()) == ([other["id"]], False, False)
    assert not node.engine.loop.lone_turns
    go_on.set()
    await node.delivered(3)
    assert nodes.wire.event_ids[1:] == [(await first)["id"], (await second)["id"]]
    await node.check()


async def test_turns_that_fail_together_each_get_their_second_try(node, before_writing):
    both = asyncio.Barrier(2)

    async def fail():
        await both.wait()
        raise Unavailable("gone")

    before_writing += [fail, fail]
    first = asyncio.create_task(node.offer())
    await eventually(lambda: both.n_waiting)
    answers = [await node.offer("other"), await first]
    assert [answer.status_code for answer in answers] == [202, 202]
    await node.delivered(2)
    assert await node.value("SELECT count(*) FROM events") == 2


async def test_the_outbox_rows_of_an_account_that_is_always_in_a_turn_are_published(node):
    async def flood(account):
        while not done.is_set():
            await node.publish(account)

    done = asyncio.Event()
    floods = asyncio.gather(*map(flood, ["acme", "other"] * 4))
    for _ in range(5):
        async with node.engine.store.write() as tx:
            await tx.fetch(
                "INSERT INTO outbox (account, type, data) SELECT id, 'a', '1' FROM accounts"
            )
        await node.until("SELECT count(*) FROM outbox", 0)
    done.set()
    await floods
    assert await node.value("SELECT count(*) FROM events WHERE type = 'a'") == 10
    await node.check()
