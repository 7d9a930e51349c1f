"""Resend and recover."""

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from tests.support.world import HOLD, START, URL, A, path_of, refusal, sqlite_only, stamp

NEW = "https://h.test/new"
SINCE = stamp(START)


@pytest.fixture
async def endpoint(world):
    await world.account()
    return await world.endpoint()


async def resend(world, delivery):
    return await world.api.post(f"{A}/deliveries/{delivery['id']}/resend")


async def recover(world, endpoint, **fields):
    found = await world.act(endpoint, "recover", **{"since": SINCE} | fields)
    return found["queued"], found["remaining"]


async def rejected(world, *arguments):
    world.sender.script(404)
    return await world.deliver(*arguments)


async def pass_test(world, endpoint):
    await world.act(endpoint, "test")
    await world.act(endpoint, "activate")
    world.sender.sent.clear()


async def test_a_resend_is_a_new_delivery_of_the_same_bytes_with_its_own_schedule(world, endpoint):
    world.sender.always(503)
    first = await world.deliver()
    await world.advance(2 * DAY)
    await world.account(envelope="none")
    response = await resend(world, first)
    again = response.json()
    assert (response.status_code, again["trigger"]) == (202, "resend")
    assert again["id"] != first["id"]
    await world.advance(2 * DAY)
    assert [each["attempt_count"] for each in await world.deliveries(endpoint)] == [7, 7]
    requests = [sent.request for sent in world.sender.sent]
    assert len({(request.event_id, request.body) for request in requests}) == 1
    assert requests[7].timestamp_s == requests[0].timestamp_s + 2 * DAY // SECOND


async def test_only_a_failed_or_delivered_delivery_can_be_resent(world, endpoint):
    delivered = await world.deliver()
    test = await world.act(endpoint, "test")
    world.sender.script(HOLD)
    sending, pending, cancelled = [await world.deliver() for _ in range(3)]
    await world.call("DELETE", f"/events/{cancelled['event_id']}")
    for delivery in (test, sending, pending, cancelled):
        assert refusal(await resend(world, delivery)) == (409, "not_resendable")
    assert (await resend(world, delivered)).status_code == 202


async def test_refusals_come_in_order(world, endpoint):
    await world.restart(policies={"small": {"extends": "strict", "max_backlog": 1}})
    await world.account(policy="small")
    before_change = await world.deliver()
    world.sender.script(503)
    cancelled = await world.deliver()
    await world.edit(endpoint, url=NEW)
    await pass_test(world, endpoint)
    old = await world.deliver()
    await world.advance(8 * DAY)
    recent = await world.deliver()
    for _ in range(5):
        assert (await resend(world, recent)).status_code == 202
    world.sender.script(HOLD)
    await world.publish()
    await world.act(endpoint, "pause")

    assert refusal(await resend(world, cancelled)) == (409, "not_resendable")
    assert refusal(await resend(world, before_change)) == (409, "endpoint_changed")
    assert refusal(await resend(world, old)) == (409, "endpoint_not_active")
    await world.act(endpoint, "activate")
    assert refusal(await resend(world, old)) == (409, "body_expired")
    full = await resend(world, recent)
    assert refusal(full) == (429, "backlog_limit")
    assert int(full.headers["retry-after"]) > 0
    await world.release()
    assert refusal(await resend(world, recent)) == (429, "rate_limited")
    await world.call("DELETE", path_of(endpoint))
    assert refusal(await resend(world, recent)) == (409, "endpoint_not_active")


@pytest.mark.parametrize(("policy", "limit"), [("strict", 5), ("simple", 60)])
async def test_the_rate_holds_for_any_sixty_seconds_and_refusals_do_not_use_it(
    world, endpoint, policy, limit
):
    await world.account(policy=policy)
    delivery = await world.deliver()
    await world.advance(30 * SECOND)
    await resend(world, delivery)
    await world.advance(20 * SECOND)
    for _ in range(limit - 1):
        assert (await resend(world, delivery)).status_code == 202
    await world.restart(down_for=20 * SECOND)
    for _ in range(6):
        response = await resend(world, delivery)
        assert (refusal(response), response.headers["retry-after"]) == ((429, "rate_limited"), "20")
    await world.advance(20 * SECOND)
    assert [(await resend(world, delivery)).status_code for _ in range(2)] == [202, 429]


async def test_recover_brings_back_what_an_untested_endpoint_missed_oldest_first(world):
    await world.account()
    endpoint = await world.endpoint(verified=False)
    await world.endpoint(NEW, state="disabled")
    events = await world.publish_many(4)
    response = await world.api.post(f"{path_of(endpoint)}/recover", json={"since": SINCE})
    assert refusal(response) == (409, "endpoint_not_active")
    world.sender.script(500)
    await world.act(endpoint, "test")
    await pass_test(world, endpoint)
    assert await recover(world, endpoint, dry_run=True) == (0, 4)
    assert await recover(world, endpoint) == (4, 0)
    assert world.sender.event_ids == [event["id"] for event in events]
    assert await recover(world, endpoint) == (0, 0)


async def test_recover_goes_by_the_time_of_publish_and_by_reason(world, endpoint):
    deliveries = []
    for answer in (404, 404, "unsafe_address", 404, 404):
        world.sender.script(answer)
        deliveries.append(await world.deliver(occurred_at="2001-01-01T00:00:00Z"))
        await world.act(endpoint, "activate")
        await world.advance(HOUR)
    world.sender.script(404)
    await resend(world, deliveries[3])
    world.sender.sent.clear()
    span = {"since": stamp(START + HOUR), "until": stamp(START + 4 * HOUR)}
    assert await recover(world, endpoint, **span, reasons=["rejected"]) == (2, 0)
    assert world.sender.event_ids == [deliveries[1]["event_id"], deliveries[3]["event_id"]]


async def test_recover_skips_what_ever_got_a_2xx_is_under_way_or_has_no_body(world, endpoint):
    await world.account(policy="simple")
    await rejected(world)
    await world.advance(8 * DAY)
    once_delivered = await world.deliver()
    under_way, deleted, twice_failed = [await rejected(world) for _ in range(3)]
    world.sender.script(404, 503, 404)
    for delivery in (once_delivered, under_way, twice_failed):
        await resend(world, delivery)
    await world.call("DELETE", f"/events/{deleted['event_id']}")
    world.sender.sent.clear()
    assert await recover(world, endpoint) == (1, 0)
    assert world.sender.event_ids == [twice_failed["event_id"]]


async def test_recover_fills_half_of_the_backlog_at_most(world):
    await world.account()
    endpoint = await world.endpoint(state="disabled")
    events = await world.publish_many(1200)
    await pass_test(world, endpoint)
    world.sender.always(HOLD)
    await world.publish_many(100)
    assert await recover(world, endpoint) == (900, 300)
    assert await recover(world, endpoint) == (0, 300)
    resent = [each for each in await world.deliveries(endpoint) if each["trigger"] == "resend"]
    assert [each["event_id"] for each in resent[::-1]] == [event["id"] for event in events[:900]]


@sqlite_only
async def test_recover_queues_5000_a_call_at_most(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint(state="disabled")
    await world.publish_many(5003)
    await pass_test(world, endpoint)
    world.sender.always(HOLD)
    assert await recover(world, endpoint) == (5000, 3)
    assert await recover(world, endpoint) == (3, 0)


async def test_recover_counts_as_one_resend(world, endpoint):
    deliveries = [await rejected(world) for _ in range(7)]
    assert await recover(world, endpoint) == (7, 0)
    for _ in range(4):
        assert (await resend(world, deliveries[0])).status_code == 202
    response = await world.api.post(f"{path_of(endpoint)}/recover", json={"since": SINCE})
    assert refusal(response) == (429, "rate_limited")
    await world.advance(MINUTE)
    assert await recover(world, endpoint) == (0, 0)


@pytest.mark.parametrize("envelope", ["data", "payload", "none"])
async def test_events_from_before_a_change_go_only_if_asked_for_and_still_matching(
    world, endpoint, envelope
):
    await world.account(envelope=envelope)
    await world.publish("a", {"n": 1})
    failed = await rejected(world, "a", {"n": 1})
    await world.act(endpoint, "pause")
    cancelled = await world.deliver("a", {"n": 1})
    await world.publish("b", {"n": 1})
    await world.publish("a", {"n": 2})
    await world.edit(endpoint, url=NEW, event_types=["a"], filter={"n": [1]})
    await pass_test(world, endpoint)
    assert await recover(world, endpoint) == (0, 0)
    assert await recover(world, endpoint, include_changed=True) == (2, 0)
    assert world.sender.event_ids == [failed["event_id"], cancelled["event_id"]]
    assert world.sender.to(URL) == []
