"""Editing an endpoint under `on_edit = "keep"`."""

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.engine import rematching
from pombo.models import EndpointChange
from pombo.operations import endpoints
from tests.support.world import HOLD, START, URL, A, refusal, stamp

NEW = "https://h.test/new"


@pytest.fixture
def world_options():
    return {
        "policies": {
            "careful": {"extends": "standard", "challenge": True},
            "quiet": {"extends": "standard", "catch_up": False},
        }
    }


@pytest.fixture(autouse=True)
async def account(world):
    await world.account(policy="standard")


def sent_to(world, url):
    return [sent.request.event_id for sent in world.sender.to(url)]


async def would_cancel(world, endpoint, **change):
    change = EndpointChange(**change)
    return await endpoints.count_cancelled_by(world.engine, "acme", endpoint["id"], change)


@pytest.mark.parametrize(
    "change",
    [
        {"event_types": ["a", "b"]},
        {"event_types": None},
        {"filter": {"n": [1, 2]}},
        {"filter": None},
    ],
)
async def test_widening_cancels_nothing_and_sends_nothing_early(world, change):
    endpoint = await world.endpoint(event_types=["a"], filter={"n": [1]})
    world.sender.script(*[503] * 5)
    waiting = [await world.deliver("a") for _ in range(5)]
    assert await would_cancel(world, endpoint, **change) is None
    edited = await world.edit(endpoint, **change)
    assert (edited["state"], edited["backlog"], len(world.sender.sent)) == ("active", 5, 5)
    await world.advance(MINUTE)
    assert [await world.ending(each) for each in waiting] == ["delivered"] * 5


@pytest.mark.parametrize("change", [{"event_types": ["a.*"]}, {"filter": {"keep": [True]}}])
@pytest.mark.parametrize("ordered", [False, True])
async def test_narrowing_cancels_only_what_no_longer_matches(world, change, ordered):
    endpoint = await world.endpoint(ordered=ordered)
    world.sender.always(503)
    unwanted = await world.deliver("b", {"keep": False})
    wanted = await world.deliver("a.1", {"keep": True})
    assert await would_cancel(world, endpoint, **change) == 1
    world.sender.always(200)
    world.sender.sent.clear()
    assert (await world.edit(endpoint, **change))["backlog"] == 1
    await world.advance(MINUTE)
    assert await world.ending(unwanted) == "endpoint_changed"
    assert world.sender.event_ids == [wanted["event_id"]]


async def test_nothing_unwanted_is_sent_while_a_long_queue_is_matched(world):
    endpoint = await world.endpoint()
    world.sender.always(503)
    await world.publish_many(2 * rematching.PAGE_ROWS + 50, "b")
    wanted = await world.publish_many(3, "a")
    assert await would_cancel(world, endpoint, event_types=["a"]) == 2 * rematching.PAGE_ROWS + 50
    world.sender.always(200)
    world.sender.sent.clear()
    await world.edit(endpoint, url=NEW, event_types=["a"])
    assert world.sender.event_ids == [event["id"] for event in wanted]


@pytest.mark.parametrize(("answer", "ending"), [(200, "delivered"), (503, "endpoint_changed")])
async def test_an_attempt_in_flight_that_no_longer_matches_is_not_retried(world, answer, ending):
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    delivery = await world.deliver("b")
    await world.edit(endpoint, event_types=["a"])
    await world.release(answer)
    await world.advance(HOUR)
    assert (await world.ending(delivery), len(world.sender.sent)) == (ending, 1)


@pytest.mark.parametrize("policy", ["standard", "quiet"])
@pytest.mark.parametrize("answer", [503, 500, Outcome(429, retry_after="86400")])
async def test_waiting_deliveries_follow_a_new_url_at_once(world, policy, answer):
    await world.account(policy=policy)
    endpoint = await world.endpoint()
    world.sender.always(answer, URL)
    events = await world.publish_many(5)
    await world.advance(3 * HOUR)
    assert await would_cancel(world, endpoint, url=NEW) is None
    assert (await world.edit(endpoint, url=NEW))["state"] == "active"
    assert sorted(sent_to(world, NEW)) == sorted(event["id"] for event in events)


@pytest.mark.parametrize("answer", [410, "timeout", Outcome(429, retry_after="3600")])
async def test_a_late_answer_from_the_old_url_changes_no_state(world, answer):
    endpoint = await world.endpoint()
    world.sender.script(HOLD, url=URL)
    delivery = await world.deliver()
    await world.edit(endpoint, url=NEW)
    await world.release(answer)
    assert await world.state(endpoint) == ("active", None)
    assert (await world.ending(delivery), len(sent_to(world, NEW))) == ("delivered", 1)


async def test_what_the_old_url_took_is_not_sent_to_the_new_one(world):
    endpoint = await world.endpoint()
    world.sender.script(HOLD, url=URL)
    delivery = await world.deliver()
    await world.edit(endpoint, url=NEW)
    await world.release(200)
    assert (await world.ending(delivery), sent_to(world, NEW)) == ("delivered", [])


async def test_earlier_events_that_still_match_can_be_resent_and_recovered(world):
    endpoint = await world.endpoint()
    world.sender.always(500, URL)
    wanted, unwanted = await world.deliver("a"), await world.deliver("b")
    await world.advance(4 * DAY)
    await world.edit(endpoint, url=NEW, event_types=["a"])
    assert await world.act(endpoint, "recover", since=stamp(START)) == {
        "queued": 1,
        "remaining": 0,
        "next_since": None,
    }
    await world.call("POST", f"/deliveries/{wanted['id']}/resend")
    assert sent_to(world, NEW) == [wanted["event_id"]] * 2
    response = await world.api.post(f"{A}/deliveries/{unwanted['id']}/resend")
    assert refusal(response) == (409, "endpoint_changed")


async def test_under_a_challenge_only_a_new_url_needs_a_new_test(world):
    await world.account(policy="careful")
    endpoint = await world.endpoint(event_types=["a"])
    world.sender.script(503)
    await world.deliver("a")
    edited = await world.edit(endpoint, event_types=["a", "b"])
    assert (edited["state"], edited["backlog"]) == ("active", 1)
    assert await would_cancel(world, endpoint, url=NEW) == 1
    assert (await world.edit(endpoint, url=NEW))["state"] == "awaiting_test"
    await world.advance(HOUR)
    assert sent_to(world, NEW) == []
    await world.act(endpoint, "test")
    await world.act(endpoint, "activate")
    assert (await world.act(endpoint, "recover", since=stamp(START)))["queued"] == 1
