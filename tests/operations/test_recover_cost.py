"""A recover reads the range that it is given, as far as it has to, and no more."""

import apsw
import pytest

from pombo import models
from pombo.domain.times import HOUR
from pombo.operations import resending
from pombo.rules import resending as rules
from pombo.store.history import deliveries
from tests.support.world import HOLD, START, World, stamp

SINCE = stamp(START)


async def miss(world, count):
    """An active endpoint, and the events that it missed while it was disabled."""
    await world.account(policy="simple")
    endpoint = await world.endpoint(state="disabled")
    events = await world.publish_many(count)
    await world.act(endpoint, "test")
    await world.act(endpoint, "activate")
    world.sender.sent.clear()
    return endpoint, events


@pytest.fixture
def rows_read(monkeypatch):
    counts, read = [], deliveries.latest_by_first

    async def counting(*arguments):
        counts.append(len(rows := await read(*arguments)))
        return rows

    monkeypatch.setattr(deliveries, "latest_by_first", counting)
    return counts


async def steps_for_the_oldest_ten(data_dir, monkeypatch, failures):
    """SQLite counts the steps of its own machine, so rows that a query passes over count too."""
    steps = []
    hook = [lambda connection: connection.set_progress_handler(lambda: bool(steps.append(1)), 10)]
    monkeypatch.setattr(apsw, "connection_hooks", hook)
    async with World(data_dir) as world:
        endpoint, events = await miss(world, failures)
        steps.clear()
        span = {"since": SINCE, "until": events[10]["created_at"]}
        assert (await world.act(endpoint, "recover", **span))["queued"] == 10
        return len(steps)


async def test_the_oldest_ten_cost_the_same_however_many_failed_after_them(tmp_path, monkeypatch):
    few = await steps_for_the_oldest_ten(tmp_path / "few", monkeypatch, 20)
    many = await steps_for_the_oldest_ten(tmp_path / "many", monkeypatch, 3000)
    assert 0 < many < 1.2 * few


async def test_a_resend_that_failed_long_after_the_range_is_found_in_its_place(world, rows_read):
    endpoint, events = await miss(world, 50)
    await world.advance(HOUR)
    world.sender.script(404)
    await world.call("POST", f"/deliveries/{events[1]['deliveries'][0]['id']}/resend")
    world.sender.sent.clear()
    await world.act(endpoint, "recover", since=SINCE, until=events[3]["created_at"])
    assert world.sender.event_ids == [event["id"] for event in events[:3]]
    assert sum(rows_read) == 3


@pytest.mark.parametrize("resumes", [True, False])
async def test_calls_repeated_while_any_remains_queue_each_event_once(
    world, rows_read, monkeypatch, resumes
):
    monkeypatch.setattr(resending, "_SCAN", 5)
    monkeypatch.setattr(rules, "MAX_RECOVERED", 10)
    monkeypatch.setattr(models, "MAX_REMAINING", 15)
    endpoint, events = await miss(world, 98)
    assert (await world.act(endpoint, "recover", since=SINCE, dry_run=True))["remaining"] == 98
    since, remaining = SINCE, []
    while 0 not in remaining:
        rows_read.clear()
        result = await world.act(endpoint, "recover", since=since)
        assert sum(rows_read) <= 25 + (0 if resumes else 10 * len(remaining))
        remaining.append(result["remaining"])
        since = result["next_since"] if resumes else since
    assert remaining == [15] * 8 + [8, 0] and result["next_since"] is None
    assert world.sender.event_ids == [event["id"] for event in events]


async def test_failed_and_cancelled_events_are_merged_in_order_across_pages(world, monkeypatch):
    monkeypatch.setattr(resending, "_SCAN", 2)
    await world.account(policy="simple")
    endpoint = await world.endpoint()
    ids = []
    for answer in (404, 503, 503, 503, 404, 404, 404, 503, 404):
        world.sender.script(answer)
        ids.append((await world.publish())["id"])
    await world.edit(endpoint, url="https://h.test/new")
    world.sender.sent.clear()
    world.sender.always(HOLD)
    await world.act(endpoint, "recover", since=SINCE, include_changed=True)
    assert world.sender.event_ids == ids
