"""An event's story: who got it, why others did not, and what a waiting delivery waits for."""

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, SECOND, next_midnight
from tests.support.world import HOLD, URL, A, moment, path_of


@pytest.fixture
def world_options():
    policies = {
        "small": {"extends": "simple", "daily_attempts": 1},
        "narrow": {"extends": "simple", "endpoint_concurrency": 1},
    }
    return {"default_policy": "standard", "policies": policies}


async def story(world, event):
    found = await world.get(f"/events/{event['id']}/story")
    return {each["endpoint_id"]: each for each in found["endpoints"]}


async def waiting(world, delivery):
    found = (await world.delivery(delivery))["waiting"]
    return found["reason"], found["until"] and moment(found["until"]), found["behind"]


async def test_each_endpoint_that_got_nothing_has_its_reason(world):
    await world.account()
    made = {
        None: await world.endpoint(),
        "environment": await world.endpoint(environment="sandbox"),
        "type": await world.endpoint(event_types=["invoice.*"]),
        "channel": await world.endpoint(channels=["us"]),
        "filter": await world.endpoint(filter={"n": [2]}),
        "earlier_settings": await world.endpoint(filter={"n": [2]}),
    }
    event = await world.publish(channels=["eu"])
    made["added_later"] = await world.endpoint()
    await world.edit(made["earlier_settings"], filter={"n": [1]})
    for _ in ("while the body is kept", "and after"):
        told = await story(world, event)
        assert {reason: told[each["id"]]["skipped"] for reason, each in made.items()} == {
            reason: reason for reason in made
        }
        assert [reason for reason, e in made.items() if told[e["id"]]["changed_since"]] == [
            "earlier_settings"
        ]
        assert [each["arrived"] for each in told.values()] == [True] + [False] * 6
        await world.advance(8 * DAY)

    test = await world.act(made[None], "test")
    assert (await story(world, {"id": test["event_id"]}))[made["type"]["id"]]["skipped"] == "test"


async def test_a_failed_delivery_names_the_resend_that_arrived(world):
    await world.account(policy="simple")
    endpoint, other = await world.endpoint(), await world.endpoint(URL + "/other")
    world.sender.always(404)
    event = await world.publish()
    first = event["deliveries"][0]
    assert (await world.delivery(first))["later"] is None
    world.sender.script(200)
    arrived, failed = [
        await world.call("POST", f"/deliveries/{first['id']}/resend") for _ in range(2)
    ]
    listed = await world.deliveries(endpoint, state="failed")
    assert [each["id"] for each in listed] == [failed["id"], first["id"]]
    assert listed[0]["later"] is None
    assert (listed[1]["later"]["id"], listed[1]["later"]["state"]) == (arrived["id"], "delivered")
    assert [each["later"] for each in await world.deliveries(other)] == [None]

    await world.call("DELETE", path_of(endpoint))
    told = (await story(world, event))[endpoint["id"]]
    assert (told["url"], told["removed"], told["arrived"]) == ("https://h.test", True, True)
    statuses = [[each["status_code"] for each in d["attempts"]] for d in told["deliveries"]]
    assert statuses == [[404], [200], [404]]


async def test_a_read_key_sees_only_origins(world):
    await world.account()
    await world.endpoint()
    event = await world.publish()
    key = (await world.call("POST", "/v1/keys", {"name": "r", "scope": "read"}))["key"]
    for path in (f"{A}/events/{event['id']}/story", f"{A}/export"):
        assert URL in (await world.api.get(path)).text
        text = (await world.api.get(path, headers={"Authorization": f"Bearer {key}"})).text
        assert "https://h.test" in text and URL not in text


async def test_a_delivery_waits_for_its_retry_a_pause_or_a_hold(world):
    await world.account()
    endpoint = await world.endpoint()
    world.sender.script(503)
    delivery = await world.deliver()
    due_at = moment((await world.delivery(delivery))["next_attempt_at"])
    assert await waiting(world, delivery) == ("retry", due_at, None)
    await world.act(endpoint, "pause")
    await world.advance(HOUR)
    assert await waiting(world, delivery) == ("pause", None, None)
    await world.call("PUT", "/hold", {})
    await world.act(endpoint, "activate")
    assert await waiting(world, delivery) == ("hold", None, None)
    await world.call("DELETE", "/hold")
    await world.advance(HOUR)
    assert (await world.delivery(delivery))["waiting"] is None


async def test_a_delivery_waits_for_the_quota_to_reset(world):
    await world.account(policy="small")
    await world.endpoint()
    await world.publish()
    assert await waiting(world, await world.deliver()) == ("quota", next_midnight(world.now), None)


async def test_a_delivery_waits_for_the_receivers_retry_after(world):
    await world.account(policy="simple")
    await world.endpoint()
    world.sender.script(Outcome(status_code=429, retry_after="20"))
    await world.publish()
    delivery = await world.deliver()
    assert await waiting(world, delivery) == ("retry_after", world.now + 20 * SECOND, None)


@pytest.mark.parametrize(
    ("policy", "settings", "answer", "reason"),
    [
        ("simple", {"ordered": True}, 503, "order"),
        ("simple", {"ordered": True}, HOLD, "order"),
        ("narrow", {}, HOLD, "queue"),
        ("simple", {"rate_per_second": 1}, HOLD, "rate"),
    ],
)
async def test_a_delivery_waits_behind_another(world, policy, settings, answer, reason):
    await world.account(policy=policy)
    await world.endpoint(**settings)
    world.sender.script(answer)
    first, second = await world.deliver(), await world.deliver()
    assert await waiting(world, second) == (reason, None, first["id"])


async def test_a_waiting_delivery_can_be_read_while_its_account_is_set_aside(world):
    await world.account(policy="small")
    await world.act(await world.endpoint(), "pause")
    delivery = await world.deliver()
    known = world.settings.all_policies
    policy = known.pop("small")
    assert (await world.delivery(delivery))["waiting"] is None
    assert [row["stuck"] for row in await world.pages("/v1/trouble")] == [1]
    known["small"] = policy
