"""Consumers that wait, on real time: on one node, across nodes, and on a real socket."""

import asyncio

import httpx
import pytest

from pombo.api import create_app
from pombo.server.http import listen_on, local_url
from pombo.server.http.server import Server
from tests.support.nodes import Nodes, eventually
from tests.support.pulling import LONG_S, ids, new_consumer, waiting
from tests.support.world import sqlite_only


async def soon(work):
    """This gives up before `LONG_S`, so only being woken can end such a fetch in time."""
    return await asyncio.wait_for(work, 40)


@pytest.fixture
async def nodes(postgres_url):
    async with Nodes(postgres_url) as nodes:
        yield nodes


@pytest.fixture
async def consumer(world):
    await world.account(policy="standard")
    return await new_consumer(world.api)


async def test_each_event_wakes_one_of_the_consumers_in_line(world, consumer):
    tasks = [await waiting(world.engine, consumer) for _ in range(3)]
    for task in tasks:
        event = await world.publish()
        assert ids(await soon(task)) == [event["id"]]


@sqlite_only
async def test_a_wait_ends_empty_and_writes_nothing(world, consumer):
    before = await world.sql("SELECT * FROM accounts")
    assert await consumer.fetch(wait_s=0.05) == []
    assert await world.sql("SELECT * FROM accounts") == before


@sqlite_only
async def test_one_endpoint_cannot_take_all_the_room_to_wait(world, consumer):
    world.engine.consumers._max_waiting = 4
    others = [await new_consumer(world.api, event_types=["b"]) for _ in range(3)]
    tasks = [await waiting(world.engine, consumer) for _ in range(2)]
    assert (await consumer.post("fetch")).status_code == 503
    tasks += [await waiting(world.engine, each) for each in others[:2]]
    refused = await others[2].post("fetch")
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    await world.publish("b")
    await world.publish("b")
    await soon(asyncio.wait(tasks[2:]))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_any_node_serves_any_part_even_if_it_sends_nothing(nodes):
    one, other = await nodes.several(2, role="api")
    await one.customer(urls=())
    consumer = await new_consumer(one.api)
    for _ in range(2):
        task = await waiting(other.engine, consumer.through(other.api))
        event = await one.publish()
        batch = await soon(task)
        assert ids(batch) == [event["id"]]
        assert await consumer.acknowledge(batch) == []
    await one.delivered(2)
    await one.check()


async def test_a_retry_wakes_a_consumer_at_its_time(nodes):
    quick = {"extends": "simple", "schedule": ["200ms"]}
    one, other = await nodes.several(2, policies={"quick": quick})
    await one.customer(policy="quick", urls=())
    consumer = await new_consumer(one.api)
    await one.publish()
    batch = await consumer.fetch()
    task = await waiting(other.engine, consumer.through(other.api))
    await consumer.fail(batch)
    assert [each["attempt"] for each in await soon(task)] == [2]


async def test_consumers_on_several_nodes_share_the_events_without_repeats(nodes):
    several, taken = await nodes.several(3), []
    await several[0].customer(urls=())
    consumer = await new_consumer(several[0].api)

    async def consume(own):
        while True:
            batch = await own.fetch(LONG_S, limit=7)
            assert await own.acknowledge(batch) == []
            taken.extend(ids(batch))

    tasks = [asyncio.create_task(consume(consumer.through(node.api))) for node in several]
    events = await asyncio.gather(*(node.publish() for node in several * 30))
    await eventually(lambda: len(taken) >= len(events))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert sorted(taken) == sorted(ids(events))
    await several[0].check()


@pytest.fixture
async def server(world):
    with listen_on("127.0.0.1", 0) as listener:
        server = Server(create_app(world.engine), listener, max_connections=8)
        async with httpx.AsyncClient(base_url=local_url(listener), trust_env=False) as api:
            api.timeout, server.api = None, api
            yield server
            if not server.stopping:
                await server.stop(drain_s=0)


@sqlite_only
async def test_a_consumer_that_hangs_up_is_given_nothing(world, consumer, server):
    task = await waiting(world.engine, consumer.through(server.api))
    task.cancel()
    await eventually(lambda: not world.engine.consumers._count)
    assert await world.ending(await world.deliver()) == "pending"


@sqlite_only
async def test_a_stop_answers_waiting_consumers_at_once(world, consumer, server):
    task = await waiting(world.engine, consumer.through(server.api))
    await soon(server.stop(drain_s=LONG_S))
    assert await task == []
