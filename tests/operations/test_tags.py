"""Tags are taken by every way of publishing, and go when their event does."""

import pytest

from pombo.domain.times import DAY
from tests.support.outbox import REJECTS, insert, postgres_only
from tests.support.world import A, refusal, sqlite_only


async def test_tags_are_kept_without_repeats_and_a_repeat_shows_the_first(world):
    await world.account()
    event = await world.publish(tags=["order:1", "São João", "order:1"], idempotency_key="k")
    repeat = await world.publish(tags=["other"], idempotency_key="k")
    assert event["tags"] == repeat["tags"] == ["order:1", "São João"]
    assert (await world.get(f"/events/{event['id']}"))["tags"] == event["tags"]
    assert (await world.publish())["tags"] == []
    assert await world.count("tags") == 2


@sqlite_only
@pytest.mark.parametrize(
    "tags", [[""], [" a"], ["a "], ["a\nb"], ["a\n"], ["x" * 129], list("abcdefghijk"), "a", [1]]
)
async def test_bad_tags_are_refused_by_name_and_fail_alone_in_a_batch(world, tags):
    await world.account()
    bad = {"type": "a", "data": 1, "tags": tags}
    response = await world.api.post(f"{A}/events", json=bad)
    assert refusal(response) == (422, "invalid_request")
    assert response.json()["detail"].startswith("`tags")
    events = [{"account": "acme", **bad}, {"account": "acme", **bad, "tags": ["x" * 128]}]
    first, second = (await world.call("POST", "/v1/events/batch", {"events": events}))["results"]
    assert (first["error"]["code"], second["tags"]) == ("invalid_request", ["x" * 128])


@postgres_only
async def test_an_outbox_row_has_its_tags_as_a_json_array(world, connect):
    shop = await connect()
    await insert(shop, tags='["order:1"]')
    await insert(shop, tags="{order:1}")
    await world.settle()
    assert [event["tags"] for event in await world.pages("/events")] == [["order:1"]]
    [reject] = await world.pages(REJECTS)
    assert reject["detail"].startswith("`tags`: write a JSON array")


async def test_tags_go_with_erasing_retention_and_the_account(world):
    await world.account()
    erased, _ = [await world.publish(tags=["a", "b"]) for _ in range(2)]
    await world.call("DELETE", f"/events/{erased['id']}")
    assert (await world.get(f"/events/{erased['id']}"))["tags"] == []
    assert await world.count("tags") == 2
    await world.advance(31 * DAY)
    await world.publish(tags=["a"])
    await world.purge()
    assert await world.count("tags") == 1
    await world.call("DELETE", "")
    await world.purge()
    assert await world.count("tags") == 0
