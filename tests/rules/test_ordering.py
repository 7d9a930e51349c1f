"""An ordered endpoint gets its deliveries one at a time, in the order they were accepted."""

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from tests.support.world import HOLD, START, stamp


@pytest.fixture
async def endpoint(world):
    await world.account(policy="simple")
    return await world.endpoint(ordered=True)


async def three(world, *answers):
    world.sender.script(*answers)
    return [await world.deliver(data=name) for name in "abc"]


def arrivals(world):
    return "".join(sent.request.body[-3:-2].decode() for sent in world.sender.sent)


async def test_one_is_sent_at_a_time_whatever_the_policy_allows(world, endpoint):
    world.sender.script(HOLD)
    events = await world.publish_many(40)
    assert len(world.sender.sent) == 1
    await world.release()
    assert world.sender.event_ids == [event["id"] for event in events]


async def test_later_ones_wait_through_retries(world, endpoint):
    await three(world, 503, Outcome(503, retry_after="3600"), 200, 503)
    await world.advance(DAY)
    assert arrivals(world) == "aaabbc"


async def test_the_next_goes_at_once_when_the_one_before_fails_for_good(world, endpoint):
    await three(world, *[503] * 5, 404)
    await world.advance(2 * HOUR + 36 * MINUTE)
    assert arrivals(world) == "aaaaabc"


async def test_later_ones_wait_for_an_attempt_lost_in_a_crash(world, endpoint):
    await three(world, HOLD)
    await world.restart()
    await world.publish(data="d")
    assert arrivals(world) == "a"
    await world.advance(20 * SECOND)
    assert arrivals(world) == "aabcd"


async def test_a_pause_keeps_the_order(world, endpoint):
    await three(world, 503)
    await world.act(endpoint, "pause")
    await world.publish(data="d")
    await world.act(endpoint, "activate")
    assert arrivals(world) == "a"
    await world.advance(MINUTE)
    assert arrivals(world) == "aabcd"


async def test_resends_and_recovered_events_join_the_tail(world, endpoint):
    first, *_ = await three(world, 200, 404, 503)
    await world.publish(data="d")
    await world.call("POST", f"/deliveries/{first['id']}/resend")
    await world.act(endpoint, "recover", since=stamp(START))
    await world.publish(data="e")
    await world.advance(MINUTE)
    assert arrivals(world) == "abccdabe"


async def test_the_next_goes_when_the_one_before_expires(world, endpoint):
    first, *_ = await three(world, 503, 503)
    await world.restart(down_for=DAY - 2 * MINUTE)
    await world.advance(2 * MINUTE - 1)
    assert arrivals(world) == "aa"
    await world.advance(1)
    assert (await world.ending(first), arrivals(world)) == ("expired", "aabc")


async def test_the_next_goes_when_the_event_before_is_deleted(world, endpoint):
    first, *_ = await three(world, 503)
    await world.call("DELETE", f"/events/{first['event_id']}")
    assert arrivals(world) == "abc"


async def test_cancelled_deliveries_hold_up_nothing(world, endpoint):
    await three(world, 503)
    await world.edit(endpoint, url="https://h.test/new")
    await world.publish(data="d")
    assert arrivals(world) == "ad"


async def test_a_test_passes_the_line(world, endpoint):
    await three(world, 503)
    assert (await world.act(endpoint, "test"))["state"] == "delivered"
    assert len(world.sender.sent) == 2


async def test_turning_order_off_frees_the_line_and_turning_it_on_forms_one(world, endpoint):
    await three(world, 503)
    await world.edit(endpoint, ordered=False)
    assert arrivals(world) == "abc"
    await world.edit(endpoint, ordered=True)
    await world.publish(data="d")
    await world.advance(MINUTE)
    assert arrivals(world) == "abcad"
