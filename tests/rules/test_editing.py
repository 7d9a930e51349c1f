"""Changing, removing and re-keying endpoints."""

import pytest

from pombo.domain.times import DAY, HOUR, SECOND
from tests.support.world import HOLD, URL, A, path_of, refusal

NEW = "https://h.test/new"
CHANGES = [{"url": NEW}, {"event_types": ["order.*"]}, {"filter": {"n": [1]}}]


@pytest.fixture(autouse=True)
async def account(world):
    await world.account()


async def signing(world):
    await world.publish()
    return world.sender.sent[-1].request.secrets


async def rotate(world, endpoint, **fields):
    return (await world.act(endpoint, "secret/rotate", **fields))["secret"]


@pytest.mark.parametrize(("policy", "state"), [("strict", "awaiting_test"), ("simple", "active")])
async def test_a_new_url_types_or_filter_cancels_what_is_pending(world, policy, state):
    await world.account(policy=policy)
    world.sender.always(503)
    for change in CHANGES:
        endpoint = await world.endpoint()
        delivery = await world.deliver()
        assert (await world.edit(endpoint, **change))["state"] == state
        await world.advance(DAY)
        found = await world.delivery(delivery)
        assert (found["state"], found["reason"]) == ("cancelled", "endpoint_changed")
        await world.call("DELETE", path_of(endpoint))
    assert [sent.request.url for sent in world.sender.sent] == [URL] * 3


async def test_without_a_challenge_a_change_leaves_a_paused_endpoint_paused(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint(state="paused")
    await world.publish()
    assert (await world.edit(endpoint, url=NEW))["state"] == "paused"
    later = await world.publish()
    await world.act(endpoint, "activate")
    assert world.sender.event_ids == [later["id"]]


async def test_equal_values_and_harmless_changes_cancel_nothing(world):
    paths = {"n": [1, 2], "s": ["x"]}
    endpoint = await world.endpoint(event_types=["a", "b.*"], filter=paths)
    world.sender.script(503)
    delivery = await world.deliver("a", {"n": 1, "s": "x"})
    await world.edit(
        endpoint,
        url=" HTTPS://H.test/hook ",
        event_types=["b.*", "a", "a"],
        filter={"s": ["x"], "n": [2, 1.0]},
    )
    await world.edit(endpoint, description="Orders", headers={"X-Team": "blue"})
    secret = await rotate(world, endpoint, grace="0s")
    await world.advance(HOUR)
    assert await world.ending(delivery) == "delivered"
    retry = world.sender.sent[-1].request
    assert (retry.headers, retry.secrets) == ({"X-Team": "blue"}, [secret])


@pytest.mark.parametrize("answer", [200, 410, 401, 503, "unsafe_address"])
async def test_an_attempt_in_flight_during_a_change_is_recorded_and_touches_no_state(world, answer):
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await world.edit(endpoint, url=NEW)
    await world.release(answer)
    await world.advance(DAY)
    found = await world.delivery(delivery)
    assert found["reason"] == (None if answer == 200 else "endpoint_changed")
    assert len(found["attempts"]) == 1
    assert await world.state(endpoint) == ("awaiting_test", None)


@pytest.mark.parametrize(("answer", "ending"), [(200, "delivered"), (503, "endpoint_removed")])
async def test_removal_cancels_what_waits_and_records_what_is_in_flight(world, answer, ending):
    endpoint = await world.endpoint()
    world.sender.script(503, HOLD)
    deliveries = [await world.deliver() for _ in range(3)]
    await world.call("DELETE", path_of(endpoint))
    await world.release(answer)
    await world.advance(DAY)
    endings = [await world.ending(each) for each in deliveries]
    assert endings == ["endpoint_removed", ending, "endpoint_removed"]
    assert len(world.sender.sent) == 2


async def test_an_attempt_lost_in_a_crash_is_not_repeated_to_a_new_url(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint()
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await world.restart()
    await world.edit(endpoint, url=NEW)
    await world.advance(DAY)
    assert (await world.ending(delivery), world.sender.to(NEW)) == ("endpoint_changed", [])


async def test_a_removed_endpoint_is_gone_but_its_deliveries_stay(world):
    endpoint = await world.endpoint()
    delivery = await world.deliver()
    await world.call("DELETE", path_of(endpoint))
    calls = [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("GET", "/secret"), ("POST", "/test")]
    for method, tail in [*calls, ("POST", "/activate"), ("POST", "/secret/rotate")]:
        assert (await world.api.request(method, path_of(endpoint) + tail)).status_code == 404
    assert await world.pages("/endpoints") == []
    assert [each["id"] for each in await world.deliveries(endpoint)] == [delivery["id"]]
    assert (await world.publish())["deliveries"] == []


@pytest.mark.parametrize(("policy", "limit"), [("strict", 5), ("simple", 20)])
async def test_each_environment_has_its_limit_and_removed_endpoints_do_not_count(
    world, policy, limit
):
    await world.account(policy=policy)
    endpoints = [await world.endpoint() for _ in range(limit)]
    response = await world.api.post(f"{A}/endpoints", json={"url": URL})
    assert refusal(response) == (409, "endpoint_limit")
    await world.endpoint(environment="sandbox")
    await world.call("DELETE", path_of(endpoints[0]))
    await world.endpoint()


async def test_an_earlier_secret_signs_for_a_day_and_each_rotation_has_its_own_grace(world):
    endpoint = await world.endpoint()
    second = await rotate(world, endpoint)
    assert (await world.get(f"{path_of(endpoint)}/secret"))["secret"] == second
    await world.advance(DAY - SECOND)
    assert await signing(world) == [second, endpoint["secret"]]
    await world.advance(SECOND)
    assert await signing(world) == [second]
    third = await rotate(world, endpoint, grace="1h")
    assert await signing(world) == [third, second]
    await world.advance(HOUR)
    assert await signing(world) == [third]


async def test_five_earlier_secrets_sign_at_most_and_no_grace_ends_them_all(world):
    endpoint = await world.endpoint()
    secrets = [await rotate(world, endpoint) for _ in range(8)]
    assert await signing(world) == secrets[::-1][:6]
    last = await rotate(world, endpoint, grace="0s")
    assert await signing(world) == [last]


async def test_repeating_a_rotation_to_a_given_secret_keeps_the_grace_of_the_old_one(world):
    endpoint = await world.endpoint()
    given = "whsec_" + "A" * 32
    for _ in range(7):
        assert await rotate(world, endpoint, secret=given) == given
    assert await signing(world) == [given, endpoint["secret"]]
