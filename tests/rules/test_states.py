"""An endpoint's states, and the tests that lead to `active`."""

import asyncio
import json

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, MINUTE, SECOND
from tests.support.world import HOLD, A, path_of, refusal, sqlite_only

STATES = ["awaiting_test", "active", "paused", "disabled"]


@pytest.fixture(autouse=True)
async def account(world):
    await world.account()


async def attempt_to(world, endpoint, action):
    return refusal(await world.api.post(f"{path_of(endpoint)}/{action}"))


async def test_a_new_endpoint_awaits_a_test_unless_verified_or_never_challenged(world):
    assert (await world.endpoint(verified=False))["state"] == "awaiting_test"
    assert (await world.endpoint(verified=False, challenge=False))["state"] == "awaiting_test"
    assert (await world.endpoint(verified=True))["state"] == "active"
    await world.account(policy="simple")
    assert (await world.endpoint(verified=False))["state"] == "active"


async def test_no_matching_event_vanishes_in_any_state(world):
    for state in STATES:
        await world.endpoint(state=state)
    event = await world.publish()
    endings = [await world.ending(each) for each in event["deliveries"]]
    assert endings == ["endpoint_untested", "delivered", "pending", "endpoint_disabled"]
    assert len(world.sender.sent) == 1


async def test_activating_a_paused_endpoint_needs_no_test_and_sends_what_was_held(world):
    endpoint = await world.endpoint()
    assert (await world.act(endpoint, "pause"))["state_reason"] == "manual"
    events = await world.publish_many(3)
    await world.advance(2 * DAY)
    assert world.sender.sent == []
    assert (await world.act(endpoint, "activate"))["state_reason"] is None
    assert world.sender.event_ids == [event["id"] for event in events]


async def test_disabling_fails_what_is_pending_and_what_was_in_flight(world):
    await world.restart(policies={"pair": {"extends": "strict", "endpoint_concurrency": 2}})
    await world.account(policy="pair")
    await world.endpoint()
    world.sender.always(HOLD)
    deliveries = [await world.deliver() for _ in range(3)]
    await world.release(410)
    await world.release(503)
    endings = [await world.ending(each) for each in deliveries]
    assert endings == ["rejected", "endpoint_disabled", "endpoint_disabled"]


@pytest.mark.parametrize("state", ["awaiting_test", "disabled"])
async def test_there_is_no_way_round_the_test(world, state):
    endpoint = await world.endpoint(state=state)
    assert await attempt_to(world, endpoint, "pause") == (409, "endpoint_not_active")
    world.sender.script("challenge_mismatch")
    await world.act(endpoint, "test")
    assert await attempt_to(world, endpoint, "activate") == (409, "test_required")
    await world.act(endpoint, "test")
    assert (await world.state(endpoint))[0] == state
    assert (await world.act(endpoint, "activate"))["state"] == "active"


async def test_a_test_passed_before_the_endpoint_was_disabled_does_not_count(world):
    endpoint = await world.endpoint()
    await world.act(endpoint, "test")
    world.sender.script(410)
    await world.publish()
    assert await attempt_to(world, endpoint, "activate") == (409, "test_required")


async def test_a_test_passed_under_an_earlier_configuration_does_not_count(world):
    endpoint = await world.endpoint(verified=False)
    await world.act(endpoint, "test")
    await world.edit(endpoint, event_types=["a"])
    assert await attempt_to(world, endpoint, "activate") == (409, "test_required")


async def test_a_test_in_flight_during_a_change_does_not_count(world):
    endpoint = await world.endpoint(verified=False)
    world.sender.script(HOLD)
    test = await world.begin_test(endpoint)
    await world.edit(endpoint, url="https://h.test/new")
    await world.release(200)
    assert (await test)["state"] == "delivered"
    assert await attempt_to(world, endpoint, "activate") == (409, "test_required")


async def test_asking_for_the_present_state_changes_nothing(world):
    endpoint = await world.endpoint()
    before = await world.get(path_of(endpoint))
    assert await world.act(endpoint, "activate") == before
    world.sender.script(401)
    await world.publish()
    before = await world.get(path_of(endpoint))
    assert await world.act(endpoint, "pause") == before


async def test_a_test_works_in_every_state_and_changes_none(world):
    for state in STATES:
        endpoint = await world.endpoint(state=state, event_types=["other"], filter={"a": [1]})
        world.sender.script(410, 200)
        assert (await world.act(endpoint, "test"))["reason"] == "rejected"
        test = await world.act(endpoint, "test")
        assert (test["state"], test["trigger"], len(test["attempts"])) == ("delivered", "test", 1)
        assert (await world.state(endpoint))[0] == state
    bodies = [json.loads(sent.request.body) for sent in world.sender.sent]
    assert {body["type"] for body in bodies} == {"webhook.test"}
    assert len({body["data"]["id"] for body in bodies}) == 8
    assert (await world.get())["usage"] == {"backlog": 0, "attempts_today": 0}


@sqlite_only
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Outcome(200, "challenge_mismatch"), "challenge_mismatch"),
        ("unsafe_address", "unsafe_address"),
        (503, "rejected"),
        (401, "rejected"),
        ("timeout", "attempts_exhausted"),
        (Outcome(200, "response_too_large"), "attempts_exhausted"),
    ],
)
async def test_a_failed_test_has_its_reason_and_is_never_retried(world, answer, reason):
    endpoint = await world.endpoint()
    world.sender.script(answer)
    test = await world.act(endpoint, "test")
    await world.advance(DAY)
    assert (test["state"], test["reason"], len(world.sender.sent)) == ("failed", reason, 1)
    assert await world.state(endpoint) == ("active", None)


async def test_an_interrupted_test_is_not_repeated(world):
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    test = await world.begin_test(endpoint)
    await world.advance(20 * SECOND)
    assert ((await test)["reason"], len(world.sender.sent)) == ("attempts_exhausted", 1)


async def test_a_test_waits_for_a_slot_but_goes_ahead_of_the_queue(world):
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    await world.publish_many(3)
    test = await world.begin_test(endpoint)
    assert len(world.sender.sent) == 1
    await world.release()
    assert world.sender.event_ids[1] == (await test)["event_id"]


async def test_a_test_that_gets_no_slot_in_twenty_seconds_expires(world):
    await world.restart(policies={"slow": {"extends": "strict", "timeout": "1m"}})
    await world.account(policy="slow")
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    await world.publish()
    await world.account(policy="strict")
    test = await world.begin_test(endpoint)
    await world.advance(20 * SECOND - 1)
    assert len(await world.deliveries(endpoint, state="pending")) == 1
    await world.advance(1)
    assert ((await test)["reason"], (await test)["attempts"]) == ("expired", [])


async def test_the_eleventh_test_in_a_minute_is_refused_for_the_whole_account(world):
    first, second = await world.endpoint(), await world.endpoint()
    await asyncio.gather(*(world.act(first, "test") for _ in range(10)))
    await world.advance(MINUTE - SECOND)
    response = await world.api.post(f"{A}/endpoints/{second['id']}/test")
    assert (refusal(response), response.headers["retry-after"]) == ((429, "rate_limited"), "1")
    await world.advance(SECOND)
    assert (await world.act(second, "test"))["state"] == "delivered"


async def test_only_a_test_is_challenged_and_only_where_policy_and_endpoint_ask(world):
    challenged, exempt = await world.endpoint(), await world.endpoint(challenge=False)
    await world.act(challenged, "test")
    await world.act(exempt, "test")
    await world.publish("webhook.test")
    await world.account(policy="simple")
    await world.act(challenged, "test")
    assert [sent.request.challenge for sent in world.sender.sent] == [True] + [False] * 4
