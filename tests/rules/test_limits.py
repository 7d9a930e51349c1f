"""Concurrency, backlog and the daily quota, with the built-in numbers."""

from collections import Counter

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE, SECOND, next_midnight
from tests.support.world import HOLD, URL, sqlite_only

OTHER = "https://h.test/other"


@pytest.fixture
def world_options():
    # With two attempts at a time, a day's quota would take 5,000 commits.
    wide = {"extends": "strict", "endpoint_concurrency": 250, "account_concurrency": 250}
    return {"policies": {"wide": wide, "tiny": {"extends": "strict", "daily_attempts": 2}}}


def endings(events):
    return Counter(d["reason"] or "kept" for event in events for d in event["deliveries"])


async def usage(world):
    return (await world.get())["usage"]


@pytest.mark.parametrize(("policy", "each", "total"), [("strict", 1, 2), ("simple", 16, 64)])
async def test_attempts_in_flight_are_limited_by_endpoint_and_account(world, policy, each, total):
    await world.account(policy=policy)
    for number in range(5):
        await world.endpoint(f"{URL}/{number}", event_types=[f"type{number}"])
    world.sender.always(HOLD)
    await world.publish_many(20, "type0")
    assert len(world.sender.held) == each
    for number in range(1, 5):
        await world.publish_many(20, f"type{number}")
    assert len(world.sender.held) == total
    await world.release()
    assert (len(world.sender.held), len(world.sender.sent)) == (total, total + 1)
    assert await usage(world) == {"backlog": 99, "attempts_today": total + 1}


async def test_an_accounts_endpoints_take_its_slots_in_turn(world):
    await world.account()
    for number in range(5):
        await world.endpoint(f"{URL}/{number}")
    await world.publish_many(4)
    assert len({sent.request.url for sent in world.sender.sent[:5]}) == 5


async def test_a_full_account_does_not_hold_up_another(world):
    for account in ("acme", "other"):
        await world.account(account)
        await world.endpoint(account=account)
    world.sender.script(HOLD)
    await world.publish_many(10)
    assert await world.ending(await world.deliver(account="other"), "other") == "delivered"


async def test_the_2001st_delivery_is_recorded_as_failed_and_its_publish_succeeds(world):
    await world.account()
    await world.endpoint()
    world.sender.always(HOLD)
    events = await world.publish_many(2001)
    assert endings(events[:2000]) == {"kept": 2000}
    assert await world.ending(events[-1]["deliveries"][0]) == "backlog_limit"
    assert (await usage(world))["backlog"] == 2000
    await world.release()
    assert endings(await world.publish_many(2)) == {"kept": 1, "backlog_limit": 1}


async def test_the_last_quarter_of_the_backlog_is_kept_for_healthy_endpoints(world):
    await world.account()
    await world.endpoint(state="paused", event_types=["sick"])
    await world.endpoint(OTHER, event_types=["well"])
    world.sender.always(HOLD)
    assert endings(await world.publish_many(1501, "sick")) == {"kept": 1500, "backlog_limit": 1}
    assert endings(await world.publish_many(501, "well")) == {"kept": 500, "backlog_limit": 1}


async def test_with_no_healthy_endpoint_a_failing_one_has_the_whole_backlog(world):
    await world.account()
    await world.endpoint(state="paused")
    await world.endpoint(OTHER, verified=False, event_types=["other"])
    assert endings(await world.publish_many(2001)) == {"kept": 2000, "backlog_limit": 1}


async def test_an_endpoint_is_failing_from_its_tenth_failure_to_its_next_success(world):
    await world.account()
    endpoint = await world.endpoint()
    seen = []
    for status in [404] * 9 + [200] + [404] * 11 + [200]:
        world.sender.script(status)
        await world.publish()
        seen.append((await world.get(f"/endpoints/{endpoint['id']}"))["failing"])
    assert seen == [False] * 19 + [True, True, False]


@sqlite_only
async def test_the_10001st_attempt_waits_for_the_next_utc_day(world):
    await world.account(policy="wide")
    endpoint = await world.endpoint()
    await world.publish_many(10_000)
    waiting = await world.deliver()
    assert (await world.act(endpoint, "test"))["state"] == "delivered"
    assert await usage(world) == {"backlog": 1, "attempts_today": 10_000}

    await world.advance(next_midnight(world.now) - world.now - 1)
    assert (await world.delivery(waiting))["attempts"] == []
    await world.advance(1)
    assert await world.ending(waiting) == "delivered"
    assert await usage(world) == {"backlog": 0, "attempts_today": 1}


@sqlite_only
async def test_the_last_quarter_of_the_quota_is_kept_for_healthy_endpoints(world):
    await world.account(policy="wide")
    await world.endpoint(event_types=["sick"])
    healthy = await world.endpoint(OTHER, event_types=["well"])
    world.sender.always(404, url=URL)
    await world.publish_many(7510, "sick")
    assert await usage(world) == {"backlog": 10, "attempts_today": 7500}
    assert await world.ending(await world.deliver("well")) == "delivered"
    await world.act(healthy, "pause")
    assert await usage(world) == {"backlog": 0, "attempts_today": 7511}


async def test_retries_use_the_quota_and_waiting_for_it_is_no_attempt(world):
    await world.account(policy="tiny")
    await world.endpoint()
    world.sender.script(503, 503)
    delivery = await world.deliver()
    await world.advance(11 * HOUR)
    assert (await world.delivery(delivery))["attempt_count"] == 2
    await world.advance(HOUR)
    found = await world.delivery(delivery)
    assert (found["state"], found["attempt_count"]) == ("delivered", 3)


async def test_a_roomier_policy_frees_what_was_waiting_at_once(world):
    await world.account(policy="tiny")
    await world.endpoint()
    await world.publish_many(6)
    await world.restart(policies={"tiny": {"extends": "strict", "daily_attempts": 4}})
    assert len(world.sender.sent) == 4
    await world.account(policy="simple")
    assert len(world.sender.sent) == 6


async def test_the_quota_survives_a_restart_and_the_clock_being_set_back(world):
    await world.account(policy="tiny")
    await world.endpoint()
    await world.publish_many(3)
    await world.restart(down_for=-DAY)
    await world.publish()
    assert len(world.sender.sent) == 2


async def test_hanging_endpoints_cannot_take_the_share_kept_for_quick_ones(world):
    world.engine.in_flight.max_attempts = 8
    for account, url in (("acme", URL), ("quick", OTHER)):
        await world.account(account, policy="simple")
        await world.endpoint(url, account)
    world.sender.always(HOLD, url=URL)
    await world.publish_many(30)
    for _ in range(3):
        assert len(world.sender.held) == 6
        assert await world.ending(await world.deliver(account="quick"), "quick") == "delivered"
        await world.advance(10 * SECOND)
        for _ in range(6):
            await world.release("timeout")
        await world.advance(SECOND)


async def test_a_full_process_starts_what_waited_as_soon_as_there_is_room(world):
    world.engine.in_flight.max_attempts = 2
    world.sender.always(HOLD)
    for account in "abcd":
        await world.account(account)
        await world.endpoint(f"{URL}/{account}", account)
        await world.publish(account=account)
        await world.advance(MINUTE // 600)
    assert len(world.sender.sent) == 2
    await world.release()
    assert [sent.request.url[-1] for sent in world.sender.held] == ["b", "c"]
