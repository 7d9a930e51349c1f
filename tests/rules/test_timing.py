"""When attempts are made, and when a delivery runs out of time."""

from email.utils import format_datetime

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE, SECOND, to_datetime
from tests.support.world import HOLD, START, URL, moment, sqlite_only

STRICT = [0, MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 6 * HOUR, 23 * HOUR]
OTHER = "https://h.test/other"


@pytest.fixture
def world_options():
    return {"policies": {"exact": {"extends": "strict", "jitter": 0}}}


async def failing(world, policy, *answers):
    await world.account(policy=policy)
    endpoint = await world.endpoint()
    world.sender.always(503)
    world.sender.script(*answers)
    return endpoint, await world.deliver()


def times(world, url=URL):
    return [sent.at - START for sent in world.sender.to(url)]


async def test_strict_makes_seven_attempts_inside_a_day(world):
    _, delivery = await failing(world, "strict")
    await world.advance(2 * DAY)
    assert times(world) == pytest.approx(STRICT, rel=0.1)
    assert times(world) != STRICT
    assert times(world)[-1] < DAY
    assert await world.ending(delivery) == "attempts_exhausted"


async def test_simple_makes_five_attempts_and_the_last_is_at_2h36m(world):
    _, delivery = await failing(world, "simple")
    await world.advance(2 * DAY)
    assert times(world) == [minutes * MINUTE for minutes in (0, 1, 6, 36, 156)]
    assert await world.ending(delivery) == "attempts_exhausted"


@pytest.mark.parametrize(("policy", "second"), [("exact", 60), ("simple", 69)])
async def test_strict_counts_from_the_first_start_and_simple_from_the_last_end(
    world, policy, second
):
    _, delivery = await failing(world, policy, HOLD)
    assert await world.ending(delivery) == "sending"
    await world.advance(9 * SECOND)
    await world.release(503)
    assert moment((await world.delivery(delivery))["next_attempt_at"]) == START + second * SECOND


async def test_every_attempt_has_the_same_id_and_body_and_its_own_timestamp(world):
    await failing(world, "simple")
    await world.advance(6 * MINUTE)
    requests = [sent.request for sent in world.sender.sent]
    assert len({(request.event_id, request.body) for request in requests}) == 1
    assert [request.timestamp_s - START // SECOND for request in requests] == [0, 60, 360]


async def test_two_endpoints_retry_one_event_each_on_its_own(world):
    await world.account(policy="simple")
    await world.endpoint()
    await world.endpoint(OTHER)
    world.sender.script(500, url=URL)
    world.sender.script(500, 500, 500, url=OTHER)
    await world.publish()
    await world.advance(DAY)
    assert times(world) == [0, MINUTE]
    assert times(world, OTHER) == [0, MINUTE, 6 * MINUTE, 36 * MINUTE]


async def test_slots_missed_in_a_pause_become_one_late_attempt(world):
    endpoint, _ = await failing(world, "exact")
    await world.act(endpoint, "pause")
    await world.advance(3 * HOUR)
    await world.act(endpoint, "activate")
    await world.advance(DAY)
    assert times(world) == [0, 3 * HOUR, 6 * HOUR, 23 * HOUR]


async def test_an_outage_past_the_last_slot_leaves_one_attempt(world):
    _, delivery = await failing(world, "exact")
    await world.restart(down_for=23 * HOUR + 30 * MINUTE)
    assert times(world) == [0, 23 * HOUR + 30 * MINUTE]
    assert await world.ending(delivery) == "attempts_exhausted"


async def test_no_attempt_starts_once_the_window_has_closed(world):
    _, delivery = await failing(world, "exact")
    await world.restart(down_for=DAY)
    assert times(world) == [0]
    assert await world.ending(delivery) == "expired"


async def test_the_window_closes_on_a_paused_endpoint_too(world):
    endpoint, delivery = await failing(world, "strict")
    await world.act(endpoint, "pause")
    await world.advance(DAY - 1)
    assert await world.ending(delivery) == "pending"
    await world.advance(1)
    assert await world.ending(delivery) == "expired"
    assert times(world) == [0]


async def test_a_delivery_with_no_attempt_has_no_window_and_lasts_as_long_as_its_body(world):
    await world.account(policy="exact")
    endpoint = await world.endpoint(state="paused")
    old = await world.deliver()
    await world.advance(4 * DAY)
    newer = await world.deliver()
    await world.advance(3 * DAY - SECOND)
    assert await world.ending(old) == "pending"
    await world.advance(2 * SECOND)
    assert await world.ending(old) == "expired"

    world.sender.always(503)
    await world.act(endpoint, "activate")
    await world.advance(DAY)
    assert (await world.delivery(newer))["attempt_count"] == 7


async def test_the_bodys_expiry_cuts_a_window_short(world):
    await world.account(policy="exact")
    endpoint = await world.endpoint(state="paused")
    delivery = await world.deliver()
    await world.advance(7 * DAY - HOUR)
    world.sender.always(503)
    await world.act(endpoint, "activate")
    await world.advance(HOUR + SECOND)
    found = await world.delivery(delivery)
    assert (found["reason"], found["attempt_count"]) == ("expired", 4)


async def test_a_change_of_policy_applies_to_the_next_decision(world):
    _, delivery = await failing(world, "exact", 503, 408)
    await world.account(policy="simple")
    await world.advance(MINUTE)
    assert await world.ending(delivery) == "rejected"


IN_AN_HOUR = to_datetime(START + HOUR)


@sqlite_only
@pytest.mark.parametrize(
    ("header", "second"),
    [
        ("3600", HOUR),
        (format_datetime(IN_AN_HOUR, usegmt=True), HOUR),
        (f"{IN_AN_HOUR:%A, %d-%b-%y %H:%M:%S} GMT", HOUR),
        (IN_AN_HOUR.ctime(), HOUR),
        ("5", MINUTE),
        *[(bad, MINUTE) for bad in ("-1", "soon", "", "90.5", "Sun, 06 Nov 1994 08:49:37 GMT")],
    ],
)
async def test_the_later_of_a_valid_retry_after_and_the_schedule_wins(world, header, second):
    await failing(world, "exact", Outcome(503, retry_after=header), 200)
    await world.advance(DAY)
    assert times(world) == [0, second]


async def test_a_long_retry_after_skips_the_slots_it_covers(world):
    await failing(world, "exact", Outcome(503, retry_after=str(3 * 3600)))
    await world.advance(DAY)
    assert times(world) == [0, 3 * HOUR, 6 * HOUR, 23 * HOUR]


@pytest.mark.parametrize("policy", ["strict", "simple"])
@pytest.mark.parametrize(
    "header", ["9999999999", "9" * 5000, "Fri, 31 Dec 9999 23:59:59 GMT"], ids=len
)
async def test_a_retry_after_past_the_deadline_gets_one_last_attempt(world, policy, header):
    answer = Outcome(429, retry_after=header)
    _, delivery = await failing(world, policy, answer, answer)
    await world.advance(2 * DAY)
    [_, last] = times(world)
    assert DAY - 5 * MINUTE < last < DAY
    assert await world.ending(delivery) == "attempts_exhausted"


async def test_that_last_attempt_is_made_even_if_the_next_slot_is_past_the_deadline(world):
    endpoint, _ = await failing(world, "simple", 503, Outcome(503, retry_after="86400"))
    await world.act(endpoint, "pause")
    await world.advance(DAY - 4 * MINUTE)
    await world.act(endpoint, "activate")
    await world.advance(HOUR)
    assert times(world) == [0, DAY - 4 * MINUTE, DAY - MINUTE]


async def test_retry_after_does_not_revive_a_rejected_delivery(world):
    _, delivery = await failing(world, "strict", Outcome(404, retry_after="10"))
    assert await world.ending(delivery) == "rejected"


@pytest.mark.parametrize(
    ("status", "header", "held_for"),
    [(429, "20", 20 * SECOND), (429, "3600", 5 * MINUTE), (429, None, 0), (503, "3600", 0)],
)
async def test_retry_after_on_a_429_holds_the_endpoint_for_five_minutes_at_most(
    world, status, header, held_for
):
    await failing(world, "simple", Outcome(status, retry_after=header))
    await world.endpoint(OTHER)
    await world.publish()
    await world.advance(10 * MINUTE)
    assert times(world)[1] == held_for
    assert times(world, OTHER)[0] == 0


async def test_an_attempt_lost_in_a_crash_is_repeated_within_twenty_seconds(world):
    _, delivery = await failing(world, "exact", HOLD)
    await world.restart()
    await world.advance(20 * SECOND)
    attempts = (await world.delivery(delivery))["attempts"]
    assert [(each["error"], each["status_code"]) for each in attempts] == [
        ("interrupted", None),
        (None, 503),
    ]
    await world.advance(DAY)
    assert times(world)[2:] == STRICT[1:]


async def test_the_fourth_interruption_uses_a_slot(world):
    _, delivery = await failing(world, "simple", *[HOLD] * 4)
    for _ in range(4):
        await world.restart()
        await world.advance(20 * SECOND)
    await world.advance(DAY)
    errors = [each["error"] for each in (await world.delivery(delivery))["attempts"]]
    assert errors == ["interrupted"] * 4 + [None] * 4


async def test_a_result_that_comes_after_its_attempt_was_given_up_is_dropped(world):
    endpoint, delivery = await failing(world, "strict", HOLD, HOLD)
    await world.advance(20 * SECOND)
    await world.release(410)
    assert await world.ending(delivery) == "sending"
    await world.release(200)
    assert await world.ending(delivery) == "delivered"
    assert await world.state(endpoint) == ("active", None)
