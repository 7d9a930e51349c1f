"""Probing a failing receiver, and sending it what it missed once it is back."""

from itertools import pairwise
from random import Random

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from pombo.store.turn import queues
from tests.support.world import HOLD, outcome, sqlite_only

REFUSED = Outcome(error="connection_error", sent=False)
# With the first retry hours away, every request before then is an extra one.
PATIENT = {"extends": "standard", "schedule": ["10h", "10h"], "jitter": 0}


@pytest.fixture
def world_options():
    return {
        "policies": {
            "patient": PATIENT,
            "rationed": PATIENT | {"daily_attempts": 30, "account_concurrency": 2},
            "exact": {"extends": "standard", "jitter": 0},
        }
    }


async def outage(world, count, answer=503, policy="patient", **fields):
    """An endpoint with `count` failed events waiting. Gives it and their ids, oldest first."""
    await world.account(policy=policy)
    endpoint = await world.endpoint(**fields)
    world.sender.always(answer)
    events = await world.publish_many(count)
    world.sender.sent.clear()
    return endpoint, [event["id"] for event in events]


def answer_by(world, choose):
    """Have the receiver answer what `choose` gives for each event's id."""
    send = world.sender.send

    async def answering(request):
        await send(request)
        return outcome(choose(request.event_id))

    world.sender.send = answering


async def backlog(world):
    return (await world.get())["usage"]["backlog"]


@pytest.mark.parametrize("answer", [REFUSED, 401, 403, 404, 503])
async def test_probes_go_round_the_queue_every_minute_and_then_every_five(world, answer):
    _, ids = await outage(world, 3, answer)
    began = world.now
    await world.advance(HOUR)
    times = [began, *(sent.at for sent in world.sender.sent)]
    assert [b - a for a, b in pairwise(times)] == [MINUTE] * 10 + [5 * MINUTE] * 10
    assert world.sender.event_ids == (ids * 7)[:20]


async def test_a_receiver_that_returns_gets_everything_oldest_first(world):
    _, ids = await outage(world, 300)
    await world.advance(2 * HOUR)
    world.sender.always(200)
    world.sender.sent.clear()
    await world.advance(5 * MINUTE)
    probe, *rest = world.sender.event_ids
    assert rest == [each for each in ids if each != probe]
    assert len({sent.at for sent in world.sender.sent}) == 1
    assert await backlog(world) == 0


@pytest.mark.parametrize("success", ["event", "test"])
async def test_any_success_begins_the_catch_up(world, success):
    endpoint, _ = await outage(world, 20)
    world.sender.always(200)
    await (world.publish() if success == "event" else world.act(endpoint, "test"))
    assert await backlog(world) == 0


async def test_a_catch_up_starts_with_one_attempt_and_widens_to_the_concurrency(world):
    await outage(world, 100)
    world.sender.script(200)
    world.sender.always(HOLD)
    await world.advance(MINUTE)
    widths = []
    for _ in range(20):
        widths.append(len(world.sender.held))
        await world.release(200)
    assert widths == [*range(1, 17), 16, 16, 16, 16]


async def test_a_catch_up_stops_when_failures_return_and_finishes_after_the_next_success(world):
    await outage(world, 200)
    world.sender.script(*[200] * 50)
    await world.advance(MINUTE + 30 * SECOND)
    assert 50 < len(world.sender.sent) <= 50 + 16
    assert await backlog(world) == 150
    world.sender.always(200)
    await world.advance(MINUTE)
    assert await backlog(world) == 0


async def test_old_events_that_always_fail_do_not_keep_the_others_waiting(world):
    _, ids = await outage(world, 400)
    bad = set(ids[:25])
    answer_by(world, lambda event_id: 404 if event_id in bad else 200)
    for _ in range(4):
        await world.publish()
        await world.advance(MINUTE)
    assert await backlog(world) == len(bad)


async def test_probes_use_up_no_scheduled_attempt_and_leave_a_short_history(world):
    await world.account(policy="exact")
    await world.endpoint()
    world.sender.always(REFUSED)
    delivery = await world.deliver()
    await world.advance(4 * DAY)
    found = await world.delivery(delivery)
    assert found["reason"] == "attempts_exhausted"
    assert found["attempt_count"] == len(world.sender.sent) > 900
    assert [each["extra"] for each in found["attempts"]] == [False] * 10 + [True, False]


@pytest.mark.parametrize("answer", [500, 502, "timeout"])
async def test_a_delivery_that_may_have_been_processed_gets_three_extra_sends(world, answer):
    _, ids = await outage(world, 2, answer)
    answer_by(world, lambda event_id: answer if event_id in ids else 200)
    await world.advance(HOUR)
    assert world.sender.event_ids == ids * 2  # The third is kept for when the receiver is back.
    for _ in range(10):
        await world.publish()
        await world.advance(10 * MINUTE)
    assert [each for each in world.sender.event_ids if each in ids] == ids * 3


async def test_probing_resumes_when_timeouts_turn_into_refusals(world):
    await outage(world, 1, "timeout")
    await world.advance(HOUR)
    world.sender.always(REFUSED)
    await world.publish()
    await world.advance(HOUR)
    world.sender.always(200)
    await world.advance(5 * MINUTE)
    assert await backlog(world) == 0


@sqlite_only
@pytest.mark.parametrize("share_of_successes", [0.05, 0.3, 0.6])
async def test_a_receiver_that_flaps_causes_no_storm(world, share_of_successes):
    await outage(world, 500)
    random, answers = Random(1), []

    def flap(_):
        answers.append(200 if random.random() < share_of_successes else 503)
        return answers[-1]

    answer_by(world, flap)
    for minutes in range(1, 61):
        await world.advance(MINUTE)
        assert answers.count(503) <= 11 * minutes + answers.count(200)
    assert answers.count(200) > 0


async def test_retry_after_holds_back_probes_and_the_catch_up(world):
    await outage(world, 3, Outcome(503, retry_after="7200"))
    await world.advance(HOUR)
    world.sender.always(200)
    later = await world.publish()
    await world.advance(HOUR - SECOND)
    assert world.sender.event_ids == [later["id"]]


async def test_retry_after_on_an_extra_attempt_stops_the_catch_up_and_can_move_the_retry(world):
    _, ids = await outage(world, 50)
    world.sender.script(200, Outcome(503, retry_after=str(11 * 3600)))
    world.sender.always(200)
    await world.advance(9 * HOUR)
    assert world.sender.event_ids == ids[:2]
    await world.advance(2 * HOUR)
    assert await backlog(world) == 1
    await world.advance(MINUTE)
    assert await backlog(world) == 0


async def test_a_probe_looks_past_deliveries_that_may_not_be_sent(world):
    await outage(world, 100, Outcome(503, retry_after="7200"))
    world.sender.script(200, 503, 503)
    for _ in range(3):
        await world.publish()
    world.sender.always(200)
    await world.advance(MINUTE)
    assert await backlog(world) == 100


async def test_a_paused_endpoint_is_probed_only_once_it_is_activated(world):
    endpoint, _ = await outage(world, 5)
    await world.act(endpoint, "pause")
    world.sender.always(200)
    await world.advance(HOUR)
    assert world.sender.sent == []
    await world.act(endpoint, "activate")
    assert await backlog(world) == 0


async def test_an_ordered_endpoint_is_probed_with_its_oldest_delivery_only(world):
    _, ids = await outage(world, 4, ordered=True)
    await world.advance(3 * MINUTE)
    world.sender.always(200)
    await world.advance(MINUTE)
    assert world.sender.event_ids == [ids[0]] * 3 + ids


async def test_extra_attempts_keep_to_the_quota_and_the_account_slots(world):
    await outage(world, 20, policy="rationed")
    world.sender.script(200, 200, 200)
    world.sender.always(HOLD)
    await world.advance(MINUTE)
    assert len(world.sender.held) == 2
    while world.sender.held:
        await world.release(200)
    await world.advance(HOUR)
    assert (len(world.sender.sent), await backlog(world)) == (10, 10)


async def test_a_catch_up_survives_a_crash(world):
    await outage(world, 100)
    world.sender.script(*[200] * 30)
    world.sender.always(HOLD)
    await world.advance(MINUTE)
    world.sender.always(200)
    await world.restart()
    await world.advance(2 * MINUTE)
    assert await backlog(world) == 0


@pytest.mark.parametrize("policy", ["strict", "simple"])
async def test_the_other_policies_send_nothing_extra_until_the_account_moves(world, policy):
    await outage(world, 2, policy=policy)
    await world.advance(10 * MINUTE)
    assert len(world.sender.sent) == 4
    world.sender.always(200)
    await world.account(policy="standard")
    await world.advance(MINUTE)
    assert await backlog(world) == 0


@sqlite_only
async def test_a_turn_reads_one_page_however_many_wait(world, monkeypatch):
    await outage(world, 2000)
    read_heads, sizes = queues.read_heads, []

    async def counting(tx, heads, *more):
        bodies = await read_heads(tx, heads, *more)
        sizes.extend(len(rows) for head in heads for rows in (head.rows, head.page))
        return bodies

    monkeypatch.setattr(queues, "read_heads", counting)
    world.sender.always(200)
    await world.advance(MINUTE)
    assert await backlog(world) == 0
    assert 0 < max(sizes) < 50
