"""Holds, on the whole service and on one account."""

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from pombo.rules import holding
from tests.support.nodes import Nodes, eventually
from tests.support.world import HOLD, A, moment, path_of, refusal, sqlite_only

either_hold = pytest.mark.parametrize("hold", ["/v1/hold", A + "/hold"])


@pytest.fixture
async def endpoint(world):
    await world.account(policy="standard")
    return await world.endpoint()


async def gauges(world):
    lines = (await world.api.get("/metrics")).text.splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines if line.startswith("pombo_")}


@either_hold
async def test_publishing_goes_on_and_nothing_is_sent_even_after_a_restart(world, endpoint, hold):
    world.sender.script(500)
    retrying = await world.deliver()
    placed = await world.call("PUT", hold, {"reason": "incident 7"})
    assert (placed["held"], placed["reason"], placed["backlog"]) == (True, "incident 7", 1)
    fresh = await world.deliver()
    await world.restart(down_for=MINUTE)
    await world.advance(HOUR)
    assert len(world.sender.sent) == 1
    assert await world.call("PUT", hold, {}) == placed | {"backlog": 2}

    await world.call("DELETE", hold)
    ends = [await world.delivery(each) for each in (retrying, fresh)]
    assert [(d["state"], d["attempt_count"]) for d in ends] == [("delivered", 2), ("delivered", 1)]
    lifted = await world.get(hold)
    assert (lifted["held"], lifted["since"], lifted["first_expiry_at"]) == (False, None, None)


async def test_an_accounts_hold_spares_others_and_outlasts_the_services(world, endpoint):
    await world.account("other", policy="standard")
    await world.endpoint(account="other")
    await world.call("PUT", "/hold", {})
    own, other = await world.deliver(), await world.deliver(account="other")
    await world.call("PUT", "/v1/hold", {})
    await world.call("DELETE", "/v1/hold")
    await world.advance(MINUTE)
    assert (await world.ending(own), await world.ending(other, "other")) == ("pending", "delivered")
    assert [each["account"] for each in await world.pages("/v1/hold/accounts")] == ["acme"]
    assert (await world.get())["held"] is True

    await world.call("DELETE", "")
    assert await world.pages("/v1/hold/accounts") == []
    assert (await world.account())["held"] is False


@either_hold
@pytest.mark.parametrize("world_options", [{"retention": {"bodies": "1h"}}])
async def test_deliveries_expire_at_the_time_that_the_hold_shows(world, endpoint, hold):
    await world.call("PUT", hold, {})
    assert (await gauges(world))["pombo_held_expiry_seconds"] == float("inf")
    delivery = await world.deliver()
    await world.advance(10 * MINUTE)
    await world.deliver()
    found = await gauges(world)
    assert found["pombo_held"] == 1 - found["pombo_accounts_held"] == (hold == "/v1/hold")
    assert round(found["pombo_held_expiry_seconds"]) == 50 * 60
    assert found["pombo_oldest_due_seconds"] == 0

    await world.advance(moment((await world.get(hold))["first_expiry_at"]) - world.now - 1)
    assert await world.ending(delivery) == "pending"
    await world.advance(1)
    assert await world.ending(delivery) == "expired"
    assert (world.sender.sent, await world.state(endpoint)) == ([], ("active", None))


async def test_the_first_expiry_follows_a_shortened_retention(world, endpoint):
    await world.call("PUT", "/v1/hold", {})
    event = await world.publish()
    await world.restart(retention={"bodies": "1h"})
    shown = (await world.get("/v1/hold"))["first_expiry_at"]
    assert moment(shown) == moment(event["created_at"]) + HOUR


@either_hold
async def test_a_test_is_refused_and_an_attempt_in_flight_is_recorded(world, endpoint, hold):
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await world.call("PUT", hold, {})
    assert refusal(await world.api.post(path_of(endpoint) + "/test")) == (409, "held")
    await world.release(200)
    assert await world.ending(delivery) == "delivered"


@sqlite_only
@pytest.mark.parametrize(
    "world_options", [{"policies": {"few": {"extends": "standard", "max_backlog": 1}}}]
)
async def test_the_backlog_limit_still_applies(world):
    await world.account(policy="few")
    await world.endpoint()
    await world.call("PUT", "/v1/hold", {})
    assert [(await world.deliver())["reason"] for _ in range(2)] == [None, "backlog_limit"]


@sqlite_only
@either_hold
@pytest.mark.parametrize(
    "world_options", [{"policies": {"brief": {"extends": "standard", "disable_after": "3h"}}}]
)
async def test_time_on_hold_does_not_count_towards_disabling(world, hold):
    await world.account(policy="brief")
    endpoint = await world.endpoint()
    world.sender.always(500)
    await world.deliver()
    await world.call("PUT", hold, {})
    await world.advance(4 * HOUR)
    await world.call("DELETE", hold)
    await world.advance(MINUTE)
    assert len(world.sender.sent) > 1
    assert await world.state(endpoint) == ("active", None)
    await world.advance(DAY)
    assert await world.state(endpoint) == ("disabled", "failing")


@sqlite_only
@either_hold
async def test_after_the_release_an_endpoints_slots_double_every_two_seconds(world, endpoint, hold):
    await world.call("PUT", hold, {})
    await world.publish_many(20)
    world.sender.always(HOLD)
    await world.call("DELETE", hold)
    in_flight = [len(world.sender.held)]
    for _ in range(3):
        await world.advance(2 * SECOND)
        await world.release()
        in_flight.append(len(world.sender.held))
    assert in_flight == [1, 2, 4, 8]


@sqlite_only
async def test_after_the_release_accounts_resume_at_different_moments(world):
    await world.call("PUT", "/v1/hold", {})
    for number in range(11):
        await world.account(f"a{number}", policy="standard")
        await world.endpoint(account=f"a{number}")
        await world.publish(account=f"a{number}")
    await world.call("DELETE", "/v1/hold")
    await world.advance(SECOND // 10)
    assert len({sent.at for sent in world.sender.sent}) == 11


async def test_accounts_resume_even_if_the_node_dies_before_waking_them(
    world, endpoint, monkeypatch
):
    async def nothing(store):
        pass

    await world.call("PUT", "/v1/hold", {})
    delivery = await world.deliver()
    monkeypatch.setattr("pombo.engine.holding.wake_all", nothing)
    await world.call("DELETE", "/v1/hold")
    await world.advance(holding.RECHECK)
    assert await world.ending(delivery) == "delivered"


async def test_a_start_with_hold_sends_nothing_that_was_due(world, endpoint):
    world.sender.script(500)
    delivery = await world.deliver()
    await world.restart(down_for=HOUR, hold=True)
    await world.restart(hold=False)
    assert len(world.sender.sent) == 1
    await world.call("DELETE", "/v1/hold")
    assert await world.ending(delivery) == "delivered"


@sqlite_only
async def test_bad_input_and_lesser_keys_are_refused(world):
    api = world.api
    assert refusal(await api.put("/v1/accounts/nobody/hold")) == (404, "not_found")
    for body in ({"reason": ""}, {"reason": "a\nb"}, {"account": "acme"}):
        assert refusal(await api.put("/v1/hold", json=body)) == (422, "invalid_request")
    key = (await world.call("POST", "/v1/keys", {"name": "viewer", "scope": "read"}))["key"]
    headers = {"Authorization": f"Bearer {key}"}
    assert refusal(await api.put("/v1/hold", headers=headers)) == (403, "forbidden")
    assert (await api.get("/v1/hold", headers=headers)).json()["held"] is False


async def test_a_hold_placed_on_one_node_stops_and_resumes_another(postgres_url):
    async with Nodes(postgres_url) as nodes:
        front, worker = await nodes.start(role="api"), await nodes.start(role="worker")
        await front.customer()
        await front.api.put("/v1/hold")
        await eventually(lambda: worker.engine.context.cache.hold.held_at)
        await front.publish()
        async with worker.engine.store.write() as tx:
            sql = "INSERT INTO outbox (account, type, data) VALUES ('acme', 'order.paid', '{}')"
            await tx.fetch(sql)
        await front.until("SELECT count(*) FROM deliveries WHERE state = 'pending'", 2)
        assert nodes.wire.event_ids == []
        await front.api.delete("/v1/hold")
        await front.delivered(2)
