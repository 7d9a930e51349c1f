"""Routing by channel."""

import pytest

from tests.support.outbox import REJECTS, insert, postgres_only
from tests.support.world import A, refusal, sqlite_only, stamp


@pytest.fixture
def world_options():
    return {"default_policy": "standard"}


async def test_an_endpoint_with_channels_needs_one_in_common_with_the_event(world):
    await world.account()
    names = {}
    for name, channels in {"all": None, "eu": ["eu"], "both": ["eu", "us"]}.items():
        names[(await world.endpoint(channels=channels))["id"]] = name
    for channels, expected in [
        (None, {"all"}),
        ([], {"all"}),
        (["EU", "e"], {"all"}),
        (["us", "asia"], {"all", "both"}),
        (["eu", "us"], {"all", "eu", "both"}),
    ]:
        event = await world.publish(channels=channels)
        assert sorted(names[d["endpoint_id"]] for d in event["deliveries"]) == sorted(expected)
        assert (await world.get(f"/events/{event['id']}"))["channels"] == (channels or None)


@sqlite_only
async def test_the_events_of_a_batch_have_channels(world):
    await world.account()
    await world.endpoint(channels=["eu"])
    events = [
        {"account": "acme", "type": "t", "data": 1, "channels": [c]} for c in ("eu", "us", "")
    ]
    eu, us, bad = (await world.call("POST", "/v1/events/batch", {"events": events}))["results"]
    assert (len(eu["deliveries"]), us["deliveries"]) == (1, [])
    assert bad["error"]["detail"].startswith("`channels[0]`")


@sqlite_only
async def test_a_repeated_key_needs_the_same_channels_in_any_order(world):
    await world.account()
    first = await world.publish(channels=["a", "b"], idempotency_key="k")
    assert (await world.publish(channels=["b", "a", "a"], idempotency_key="k"))["id"] == first["id"]
    for channels in (None, ["a"]):
        body = {
            "type": "order.paid",
            "data": {"n": 1},
            "idempotency_key": "k",
            "channels": channels,
        }
        answer = await world.api.post(f"{A}/events", json=body)
        assert refusal(answer) == (409, "idempotency_conflict")


async def test_narrower_channels_cancel_only_what_no_longer_matches(world):
    await world.account()
    endpoint = await world.endpoint(state="paused")
    waiting = [await world.deliver(channels=each) for each in (["eu"], ["us"], None)]
    await world.edit(endpoint, channels=["eu", "asia"])
    await world.edit(endpoint, channels=["asia", "eu", "us"])
    await world.act(endpoint, "activate")
    endings = [await world.ending(each) for each in waiting]
    assert endings == ["delivered", "endpoint_changed", "endpoint_changed"]
    assert (await world.act(endpoint, "recover", since=stamp(0)))["queued"] == 1


@sqlite_only
async def test_under_cancel_new_channels_end_all_that_waits_but_a_new_order_does_not(world):
    await world.account(policy="simple")
    endpoint = await world.endpoint(state="paused", channels=["eu", "us"])
    delivery = await world.deliver(channels=["eu"])
    await world.edit(endpoint, channels=["us", "eu"])
    assert await world.ending(delivery) == "pending"
    await world.edit(endpoint, channels=None)
    assert await world.ending(delivery) == "endpoint_changed"


@postgres_only
async def test_a_row_of_the_outbox_has_channels(world, connect):
    shop = await connect()
    await world.endpoint("https://h.test/eu", channels=["eu"])
    for number, channels in enumerate(['["eu"]', '["us"]', None, "eu", '["a b"]', "[" * 9000]):
        await insert(shop, number, channels=channels)
    await world.settle()
    assert [sent.request.body for sent in world.sender.to("https://h.test/eu")] == [b"0"]
    rejects = await world.pages(REJECTS)
    assert [each["detail"][:9] for each in rejects] == ["`channels"] * 3


@postgres_only
async def test_text_too_long_for_the_outbox_is_not_cut_to_fit(world, connect):
    shop, longest = await connect(), "a" * 256
    await world.account(longest)
    await insert(shop, account=longest, type=longest, idempotency_key=longest)
    for column in ("account", "type", "idempotency_key"):
        await insert(shop, **{column: longest + "b"})
    await world.settle()
    assert (await world.count("events"), len(await world.pages(REJECTS))) == (1, 3)
