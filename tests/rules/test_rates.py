"""An endpoint's `rate_per_second`."""

from itertools import pairwise

import pytest

from pombo.domain.times import MILLISECOND, MINUTE, SECOND
from tests.support.world import URL, sqlite_only

OTHER_URL = "https://h.test/other"


@pytest.fixture
def world_options():
    patient = {"extends": "standard", "schedule": ["10h"], "jitter": 0}
    return {"default_policy": "patient", "policies": {"patient": patient}}


def times(world, url=URL):
    return [sent.at for sent in world.sender.to(url)]


def keeps_to(rate, starts):
    return all(later - first >= SECOND for first, later in zip(starts, starts[rate:], strict=False))


async def test_a_burst_is_spread_evenly_and_uses_up_no_attempt(world):
    await world.account()
    endpoint = await world.endpoint(rate_per_second=10)
    await world.publish_many(25)
    assert len(times(world)) == 1
    await world.advance(2500 * MILLISECOND)
    assert len(times(world)) == 25 and keeps_to(10, times(world))
    assert min(later - first for first, later in pairwise(times(world))) >= 80 * MILLISECOND
    assert {(d["state"], d["attempt_count"]) for d in await world.deliveries(endpoint)} == {
        ("delivered", 1)
    }


@sqlite_only
async def test_turns_that_come_late_lose_none_of_a_high_rate(world):
    await world.account()
    await world.endpoint(rate_per_second=200)
    await world.publish_many(300)
    for _ in range(100):
        world.clock.now += 15 * MILLISECOND
        await world.settle()
    assert len(times(world)) >= 294 and keeps_to(200, times(world))


@sqlite_only
async def test_an_idle_time_is_not_saved_up_and_a_restart_forgets_nothing(world):
    await world.account()
    await world.endpoint(rate_per_second=1)
    await world.advance(MINUTE)
    await world.publish_many(3)
    await world.restart()
    assert len(times(world)) == 1
    await world.advance(3 * SECOND)
    assert len(times(world)) == 3 and keeps_to(1, times(world))


async def test_the_accounts_rate_is_the_default_of_each_endpoint(world):
    await world.account(rate_per_second=2)
    await world.endpoint()
    await world.endpoint(OTHER_URL, rate_per_second=5)
    await world.publish_many(10)
    await world.advance(SECOND - 1)
    assert (len(times(world)), len(times(world, OTHER_URL))) == (2, 5)
    await world.account(rate_per_second=None)
    await world.advance(SECOND - 1)
    assert len(times(world)) == 10 and keeps_to(5, times(world, OTHER_URL))


@sqlite_only
async def test_a_new_rate_applies_to_what_is_waiting_and_cancels_nothing(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint(rate_per_second=1)
    await world.publish_many(20)
    await world.edit(endpoint, rate_per_second=100)
    await world.advance(1300 * MILLISECOND)
    assert len(times(world)) == 20


@sqlite_only
@pytest.mark.parametrize("ordered", [False, True])
async def test_probes_and_a_catch_up_keep_to_the_rate(world, ordered):
    await world.account()
    endpoint = await world.endpoint(rate_per_second=3, ordered=ordered)
    world.sender.always(503)
    await world.publish_many(12)
    await world.advance(90 * SECOND)
    world.sender.always(200)
    await world.advance(2 * MINUTE)
    assert {each["state"] for each in await world.deliveries(endpoint)} == {"delivered"}
    assert keeps_to(3, times(world))


@sqlite_only
async def test_a_test_waits_for_the_rate_but_not_for_the_backlog(world):
    await world.account()
    endpoint = await world.endpoint(rate_per_second=1)
    await world.publish_many(5)
    test = await world.begin_test(endpoint)
    assert len(times(world)) == 1
    await world.advance(1100 * MILLISECOND)
    assert (await test)["state"] == "delivered"
    assert len(times(world)) == 2 and keeps_to(1, times(world))
