import json
from contextlib import suppress

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.models import NOTICES_ACCOUNT
from pombo.rules import notices, states
from tests.support.world import URL, path_of, refusal

PLATFORM = "https://platform.test/notices"


@pytest.fixture
def world_options():
    tight = {"extends": "simple", "daily_attempts": 2, "max_backlog": 4}
    return {"policies": {"tight": tight}}


@pytest.fixture
async def endpoint(world):
    await world.account(NOTICES_ACCOUNT)
    await world.endpoint(PLATFORM, NOTICES_ACCOUNT)
    await world.account(name="Acme Ltd")
    return await world.endpoint(description="Billing")


def heard(world):
    return [json.loads(sent.request.body) for sent in world.sender.to(PLATFORM)]


def kinds(world):
    return [notice["type"] for notice in heard(world)]


async def test_a_notice_says_who_what_and_why_with_no_more_than_the_origin(world, endpoint):
    world.sender.script(401, url=URL)
    await world.deliver()
    [notice] = heard(world)
    assert notice["type"] == "endpoint.paused"
    assert notice["data"] == {
        "account": {"id": "acme", "name": "Acme Ltd"},
        "endpoint": {
            "id": endpoint["id"],
            "origin": "https://h.test",
            "description": "Billing",
            "environment": "production",
            "state": "paused",
            "state_reason": "rejected",
            "failing": True,
        },
    }


async def test_each_change_of_state_is_told_in_order(world, endpoint):
    await world.act(endpoint, "pause")
    await world.act(endpoint, "activate")
    world.sender.script(410, url=URL)
    await world.deliver()
    await world.edit(endpoint, url=f"{URL}/new")
    assert kinds(world) == [
        f"endpoint.{state}" for state in ("paused", "active", "disabled", "awaiting_test")
    ]


async def test_deliveries_out_of_attempts_are_told_once_an_hour(world, endpoint):
    await world.account(policy="simple")
    world.sender.always(503, URL)
    first, *_ = [await world.deliver() for _ in range(3)]
    await world.advance(3 * HOUR)
    [notice] = heard(world)
    assert notice["type"] == "delivery.exhausted"
    assert notice["data"]["delivery"] == {
        **{name: first[name] for name in ("id", "event_id", "event_type")},
        "reason": "attempts_exhausted",
        "attempt_count": 5,
    }
    await world.deliver()
    await world.advance(3 * HOUR)
    assert kinds(world) == ["delivery.exhausted"] * 2


async def test_the_quota_and_the_backlog_are_each_told_once(world, endpoint):
    await world.account(policy="tight")
    for _ in range(12):
        await world.publish()
    told = [(notice["type"], notice["data"]["limit"]) for notice in heard(world)]
    assert told == [("account.quota_reached", 2), ("account.backlog_reached", 4)]
    await world.advance(DAY)
    assert kinds(world)[2:] == ["account.quota_reached"]


async def test_a_flapping_endpoint_is_held_back_and_its_last_state_told_later(world, endpoint):
    for action in ["pause", "activate"] * 8 + ["pause"]:
        await world.act(endpoint, action)
    assert len(heard(world)) == 10
    await world.advance(HOUR + MINUTE)
    assert kinds(world)[9:] == ["endpoint.active", "endpoint.paused"]


async def test_one_endpoint_after_another_cannot_flood(world, endpoint, monkeypatch):
    monkeypatch.setattr(notices, "_ACCOUNT_STATE_NOTICES_AN_HOUR", 3)
    for _ in range(5):
        await world.act(another := await world.endpoint(), "pause")
        await world.call("DELETE", path_of(another))
    assert len(heard(world)) == 3


async def test_a_notice_stands_or_falls_with_its_cause(world, endpoint):
    async def pause(fail):
        async with world.engine.locked("acme") as (_, locked):
            states.pause(locked, locked.endpoint(endpoint["id"]))
            if fail:
                raise InterruptedError

    with suppress(InterruptedError):
        await pause(fail=True)
    assert await world.count("notices") == 0
    await pause(fail=False)
    assert await world.count("notices") == 1
    await world.restart()
    assert kinds(world) == ["endpoint.paused"]


async def test_a_failing_receiver_is_retried_and_causes_no_notice(world, endpoint):
    world.sender.always(410, PLATFORM)
    await world.act(endpoint, "pause")
    await world.advance(4 * DAY)
    [event] = await world.pages(f"/v1/accounts/{NOTICES_ACCOUNT}/events")
    [delivery] = (await world.get(f"/v1/accounts/{NOTICES_ACCOUNT}/events/{event['id']}"))[
        "deliveries"
    ]
    attempts = (await world.delivery(delivery, NOTICES_ACCOUNT))["attempts"]
    assert len(attempts) == len(heard(world))
    assert sum(not attempt["extra"] for attempt in attempts) == 9  # The others are probes.


async def test_the_catalogue_does_not_refuse_a_notice(world, endpoint):
    await world.call("PUT", "/v1/event-types/endpoint.paused", {"schema": False, "enforce": True})
    await world.act(endpoint, "pause")
    assert kinds(world) == ["endpoint.paused"]


async def test_a_notice_cannot_be_published(world, endpoint):
    event = {"type": "endpoint.paused", "data": {}}
    response = await world.api.post(f"/v1/accounts/{NOTICES_ACCOUNT}/events", json=event)
    assert refusal(response) == (422, "invalid_request")
    batch = {"events": [{"account": NOTICES_ACCOUNT, **event}]}
    [result] = (await world.call("POST", "/v1/events/batch", batch))["results"]
    assert "reserved" in result["error"]["detail"]


async def test_nothing_is_kept_until_the_reserved_account_exists(world):
    await world.account()
    await world.act(await world.endpoint(), "pause")
    assert [await world.count(table) for table in ("notices", "events")] == [0, 0]
