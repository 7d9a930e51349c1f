"""The ranking names who is losing events, why, and since when."""

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.telemetry.chart_totals import ChartTotals
from tests.support.world import HOLD, URL, moment, path_of


@pytest.fixture
def world_options():
    policies = {"tiny": {"extends": "standard", "max_backlog": 2}}
    return {"default_policy": "simple", "policies": policies}


async def ranking(world, *names, **query):
    await ChartTotals(world.engine.store, world.engine.counters).flush()
    rows = await world.pages("/v1/trouble", **query)
    return [tuple(row[name] for name in names) for row in rows]


async def test_losses_are_ranked_although_no_endpoint_is_paused_or_failing(world):
    for account, policy in (("new", "strict"), ("picky", "simple"), ("full", "tiny"), ("ok", None)):
        await world.account(account, name=account.title(), policy=policy or "simple")
        await world.endpoint(f"https://{account}.test/x", account, verified=account != "new")
    world.sender.script(*[400] * 9, url="https://picky.test/x")
    world.sender.always("timeout", url="https://full.test/x")
    for account, count in (("new", 12), ("picky", 10), ("full", 5), ("ok", 3)):
        await world.publish_many(count, account=account)
    names = "account_name", "url", "lost", "stuck", "reason", "status_code", "error"
    assert await ranking(world, *names, limit=2) == [
        ("New", "https://new.test", 12, 0, "endpoint_untested", None, None),
        ("Picky", "https://picky.test", 9, 0, "rejected", 400, None),
        ("Full", "https://full.test", 3, 2, "backlog_limit", None, "timeout"),
    ]
    assert await ranking(world, "account", reason="rejected") == [("picky",)]
    assert await ranking(world, "waiting_for", account="full") == [("retry",)]
    await world.call("DELETE", "/v1/accounts/new")
    assert await ranking(world, "account") == [("picky",), ("full",)]
    await world.purge()
    assert await world.count("losses") == 4
    await world.advance(35 * DAY)
    await world.purge()
    assert await world.count("losses") == 0


async def test_pauses_by_hand_do_not_hide_what_is_failing(world):
    await world.account()
    paused = [await world.endpoint(f"{URL}/{number}") for number in range(3)]
    for endpoint in paused:
        await world.act(endpoint, "pause")
    await world.publish_many(5)
    failing, busy = await world.endpoint(), await world.endpoint(URL + "/busy", ordered=True)
    world.sender.always(503, url=URL)
    world.sender.script(HOLD, url=busy["url"])
    await world.publish_many(2)
    names = "stuck", "waiting_for", "status_code"
    assert await ranking(world, *names) == [(2, "retry", 503), *[(7, "pause", None)] * 3]
    names = "stuck", "endpoint_count", "endpoint_id"
    assert await ranking(world, *names, by="account") == [(23, 4, failing["id"])]


async def test_the_period_bounds_the_count_but_not_the_beginning_or_the_cause(world):
    await world.account(policy="strict")
    endpoint, began = await world.endpoint(), world.now
    world.sender.script(410)
    for _ in range(4):
        await world.publish()
        await world.advance(50 * MINUTE)
    [(lost, status, began_at, oldest)] = await ranking(
        world, "lost", "status_code", "began_at", "oldest_lost_at"
    )
    assert (lost, status, moment(began_at)) == (1, 410, began)
    assert len(await world.deliveries(endpoint, state="failed", since=oldest)) == 1
    await world.call("DELETE", path_of(endpoint))
    assert await ranking(world, "lost", "state", period="day") == [(4, None)]
    await world.advance(HOUR)
    assert await ranking(world, "lost") == []


async def test_a_delivery_counts_when_it_is_lost_and_not_when_it_was_made(world):
    await world.account()
    await world.endpoint()
    world.sender.always(500)
    await world.publish()
    await world.advance(3 * HOUR)
    assert await ranking(world, "lost", "reason", "status_code") == [(1, "attempts_exhausted", 500)]
