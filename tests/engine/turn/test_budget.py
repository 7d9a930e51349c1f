"""A turn's work is bounded, however large its accounts are, and small accounts do not wait."""

import asyncio
from collections import Counter

import msgspec
import pytest
from structlog.testing import capture_logs

from pombo.domain.times import DAY
from pombo.engine import retention
from pombo.engine.turn import intake, pacing
from pombo.engine.turn.budget import Allowance
from pombo.models import BatchEvent, NewEndpoint, NewEvent
from pombo.operations import publishing
from pombo.rules import editing
from pombo.store import Unavailable, accounts
from pombo.store.turn import changes, queues
from tests.support.world import HOLD, URL, sqlite_only

SECRET = "whsec_" + "A" * 32


@pytest.fixture
def world_options():
    limits = dict.fromkeys(["max_endpoints", "account_concurrency"], "unlimited")
    few_slots = {"extends": "large", "account_concurrency": 4}
    return {"policies": {"large": {"extends": "simple", **limits}, "few-slots": few_slots}}


@pytest.fixture(autouse=True)
def never_overrun(monkeypatch):
    """A loaded machine must not change the sizes of these turns."""
    monkeypatch.setattr(pacing, "OVERRUN_S", 1000)


async def add(world, account, endpoints=1, policy="large", **fields):
    await world.account(account, policy=policy)
    async with world.engine.locked(account) as (_, locked):
        for _ in range(endpoints):
            editing.create(
                locked, NewEndpoint(URL, **fields), world.settings.environments[0], SECRET
            )


def queue(world, account, count=1, data=b"1", type="a"):
    engine, new = world.engine, NewEvent(type, msgspec.Raw(data))
    return [engine.inbox.publish(intake.check(engine.context, account, new)) for _ in range(count)]


def watch(world):
    turns = []
    world.engine.watchers.append(turns.append)
    return turns


async def add_to_outbox(world, account, count):
    async with world.engine.store.write() as tx:
        sql = "INSERT INTO outbox (account, type, data) VALUES ($1, 'a', $2)"
        await tx.execute_each(sql, [(account, str(number)) for number in range(count)])


async def test_a_turn_takes_one_very_wide_event_and_every_small_one(world):
    for account in ("first", "second"):
        await add(world, account, 600, state="paused")
    await add(world, "small")
    turns = watch(world)
    wide = queue(world, "first", 3) + queue(world, "second", 3)
    queue(world, "small", 5)
    await world.engine.loop.step(scan_due=False)
    assert len(turns[0].created) == 605

    await world.settle()
    assert max(len(turn.created) for turn in turns[1:]) == 600
    times = [each.result().event.created_at for each in wide]
    assert times[:3] == sorted(times[:3]) and times[3:] == sorted(times[3:])
    owners = [turn.events[0].account for turn in turns[1:] if turn.events]
    assert all(owners[number] != owners[number + 1] for number in range(4))


async def test_the_outbox_keeps_to_the_bound_and_shares_it_with_requests(world):
    await add(world, "wide", 600, state="paused")
    await add(world, "small")
    await add_to_outbox(world, "wide", 3)
    await add_to_outbox(world, "small", 1)
    queue(world, "wide", 3, type="request")
    turns = watch(world)
    await world.settle()
    assert [len(turn.created) for turn in turns if turn.created] == [601, *[600] * 5]
    kinds = [turn.created[0].event_type for turn in turns[1:5]]
    assert Counter(kinds) == {"a": 2, "request": 2}
    assert await world.count("outbox") == 0


@sqlite_only
async def test_accounts_that_got_nothing_go_first_in_the_next_turn(world):
    names = [f"account-{number}" for number in range(8)]
    for name in names:
        await add(world, name, 300, state="paused")
    firsts = [queue(world, name, 3)[0] for name in names]
    turns = watch(world)
    for _ in range(4):
        await world.engine.loop.step(scan_due=False)
    assert all(each.done() for each in firsts[:6])
    assert len({event.account for turn in turns for event in turn.events}) == 8
    assert max(len(turn.created) for turn in turns) <= 1024
    await world.settle()


@sqlite_only
@pytest.mark.parametrize(("endpoints", "data"), [(20, b"1"), (1, b"[%b1]" % (b"1," * 50_000))])
async def test_matching_counts_as_work_even_if_nothing_matches(world, endpoints, data):
    await add(world, "acme", endpoints, filter={f"key{number}": [1] for number in range(20)})
    turns = watch(world)
    queue(world, "acme", 40, data)
    await world.settle()
    assert 1 < max(len(turn.events) for turn in turns) <= 7


@sqlite_only
async def test_endpoints_that_want_other_types_cost_little(world):
    await add(world, "acme", 100, event_types=["other"])
    turns = watch(world)
    queue(world, "acme", 200)
    await world.settle()
    assert len(turns[0].events) == 100


async def test_a_turn_starts_only_so_many_attempts_of_one_account(world):
    await add(world, "wide", 290)
    await add(world, "small")
    world.sender.always(HOLD)
    turns = watch(world)
    queue(world, "wide"), queue(world, "small")
    await world.settle()
    assert [len(turn.started) for turn in turns if turn.started] == [257, 34]


@sqlite_only
async def test_a_turn_reads_only_the_queues_that_it_can_serve(world, monkeypatch):
    async def read(tx, heads, body_bytes):
        bodies = await real(tx, heads, body_bytes)
        rows.append(sum(len(head.rows) for head in heads))
        return bodies

    await add(world, "wide", 200, policy="few-slots")
    real, rows = queues.read_heads, []
    monkeypatch.setattr(queues, "read_heads", read)
    queue(world, "wide", 4)
    await world.settle()
    assert (len(world.sender.sent), max(rows) <= 512) == (800, True)


async def test_large_accounts_wake_one_at_a_time_and_expire_in_batches(world, monkeypatch):
    async def read_locked(tx, locked):
        opened.append({each.id for each in locked})
        return await real(tx, locked)

    large = {"first", "second", "third"}
    for name in large:
        await add(world, name, 600, state="paused")
        queue(world, name, 2)
    await world.settle()
    await add(world, "small")
    world.clock.now += 8 * DAY
    real, opened, turns = accounts.read_locked, [], watch(world)
    monkeypatch.setattr(accounts, "read_locked", read_locked)
    queue(world, "small")
    await world.settle()
    assert "small" in opened[0]
    assert [len(each & large) for each in opened[:3]] == [1, 1, 1]
    assert set().union(*opened[:3]) > large
    assert max(len(turn.updated) for turn in turns) <= 501
    assert await world.sql("SELECT sum(backlog) FROM accounts") == [(0,)]


async def test_retention_deletes_wide_events_a_few_at_a_time(world):
    await add(world, "acme", 500, state="disabled")
    queue(world, "acme", 10)
    await world.advance(100 * DAY)
    assert await retention.purge(world.engine)
    assert await world.count("deliveries") == 3000
    await world.purge()
    assert await world.count("events") == 0


@sqlite_only
async def test_a_batch_keeps_wide_events_only_as_their_part_of_the_answer(world):
    await add(world, "acme", 50, state="paused")
    batch = [BatchEvent(account="acme", type="a", data=msgspec.Raw(b"1"))]
    [event] = await world.run(publishing.publish_batch(world.engine, batch))
    assert isinstance(event.deliveries, msgspec.Raw)
    body = {"events": [msgspec.json.decode(msgspec.json.encode(batch[0]))] * 2}
    results = (await world.call("POST", "/v1/events/batch", body))["results"]
    assert [len(each["deliveries"]) for each in results] == [50, 50]


def end_turns_over(monkeypatch, deliveries):
    """As the watchdog does to a turn that takes too long."""

    async def write(tx, changed, *more):
        if len(changed.created) > deliveries:
            raise Unavailable("terminating connection due to administrator command")
        await real(tx, changed, *more)

    real = changes.write
    monkeypatch.setattr(changes, "write", write)
    monkeypatch.setattr(pacing, "OVERRUN_S", 0)


async def test_turns_shrink_when_one_is_ended_and_grow_again(world, monkeypatch):
    await add(world, "acme", 20, state="paused")
    await add(world, "small")
    with monkeypatch.context() as patch, capture_logs() as logs:
        end_turns_over(patch, 50)
        answers = queue(world, "acme", 30) + queue(world, "small")
        await world.settle()
    assert all(each.result().is_new for each in answers)
    assert {(each["event"], each["busiest_account"]) for each in logs} == {
        ("turn overran; the next are smaller", "acme")
    }
    assert await world.count("events") == 31
    for _ in range(200):
        world.engine.loop.pace.recover(0.001)
    assert world.engine.loop.pace.scale == 1


@sqlite_only
async def test_an_event_that_no_turn_can_hold_fails_alone(world, monkeypatch):
    await add(world, "acme", 60, state="paused")
    await add(world, "small")
    end_turns_over(monkeypatch, 50)
    wide, small = queue(world, "acme") + queue(world, "small")
    with capture_logs() as logs:
        await world.run(asyncio.gather(wide, small))
    assert (wide.result().code, small.result().is_new) == ("internal_error", True)
    assert "database is unavailable" not in [each["event"] for each in logs]


def test_an_allowance_gives_each_account_a_share_and_one_of_them_more():
    allowance = Allowance(small=2, share=10, total=15)
    assert [allowance.take("a", 6), allowance.take("a", 6)] == [True, False]
    assert [allowance.take("b", 99), allowance.take("c", 99)] == [True, False]
    assert [allowance.take("d", 9), allowance.take("e", 3)] == [True, False]
    assert (allowance.take("f", 2), allowance.offer()) == (True, 2)
