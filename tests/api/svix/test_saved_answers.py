import asyncio

from pombo.domain.times import HOUR
from tests.support.world import URL

PORTAL = "/auth/app-portal-access/acme"


async def test_a_post_with_a_key_is_run_once(world, svix):
    first, *others = await asyncio.gather(
        *(svix.send("POST", "endpoint", {"url": URL}, key="k") for _ in range(3))
    )
    assert {(each.status_code, each.text) for each in others} == {(201, first.text)}
    assert len(await svix.all("endpoint")) == 1
    rotate = f"endpoint/{first.json()['id']}/secret/rotate"
    assert [(await svix.send("POST", rotate, {}, key="k")).status_code for _ in "12"] == [204, 204]
    assert len(await world.pages("/v1/audit", action="secret.rotated")) == 1


async def test_a_refusal_is_not_saved(svix):
    assert (await svix.refused("POST", "endpoint", {"url": "nowhere"}, key="k"))[0] == 422
    await svix("POST", "endpoint", {"url": URL}, key="k")


async def test_an_answer_is_encrypted_and_only_for_its_own_api_key(world, svix):
    access = await svix("POST", PORTAL, {}, key="k")
    assert await svix("POST", PORTAL, {}, key="k") == access
    [(stored,)] = await world.sql("SELECT answer FROM saved_answers")
    assert access["token"].encode() not in stored
    other = (await world.call("POST", "/v1/keys", {"name": "b", "scope": "admin"}))["key"]
    assert await svix("POST", PORTAL, {}, key="k", token=other) != access


async def test_answers_go_after_twelve_hours_or_with_their_application(world, svix):
    first = await svix("POST", "/app", {"name": "a"}, key="k")
    await world.advance(12 * HOUR)
    second = await svix("POST", "/app", {"name": "a"}, key="k")
    assert second["id"] != first["id"]
    await svix("POST", PORTAL, {}, key="k")
    await svix("DELETE", f"/app/{second['id']}")
    await world.purge()
    assert await world.count("saved_answers") == 1
    await world.advance(13 * HOUR)
    await world.purge()
    assert await world.count("saved_answers") == 0
