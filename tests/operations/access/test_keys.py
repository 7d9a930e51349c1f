import asyncio
import re

import pytest

from pombo.api.app import GROUPS
from pombo.operations.access import keys
from tests.support.world import A, World, refusal

OPERATIONS = [operation for routes in GROUPS for operation in routes]
UNKNOWN = "pombo_" + "0" * 64


async def make_key(world, scope):
    return await world.call("POST", "/v1/keys", {"name": f"for {scope}", "scope": scope})


def bearing(key):
    return {"Authorization": f"Bearer {key}"}


async def status_with(world, key):
    return (await world.api.get("/v1/policies", headers=bearing(key))).status_code


@pytest.fixture
async def following(world):
    task = asyncio.create_task(world.engine.context.cache.follow())
    yield
    task.cancel()
    await asyncio.wait([task])


async def test_a_key_works_across_restarts_until_it_is_revoked(world, following):
    made = await make_key(world, "read")
    assert await status_with(world, made["key"]) == 200
    await world.call("DELETE", f"/v1/keys/{made['id']}")
    assert await status_with(world, made["key"]) == 401
    assert refusal(await world.api.delete(f"/v1/keys/{made['id']}")) == (404, "not_found")

    kept = await make_key(world, "read")
    await world.restart()
    assert await status_with(world, kept["key"]) == 200


async def test_a_key_is_neither_listed_nor_stored(world):
    made = [await make_key(world, scope) for scope in ("admin", "publish", "read")]
    tokens = [each.pop("key") for each in made]
    assert await world.pages("/v1/keys", limit=2) == made[::-1]
    stored = repr(await world.sql("SELECT * FROM api_keys"))
    assert not any(token.removeprefix("pombo_") in stored for token in tokens)


async def test_the_number_of_keys_is_bounded(world, monkeypatch):
    monkeypatch.setattr(keys, "MAX_KEYS", 1)
    await make_key(world, "read")
    response = await world.api.post("/v1/keys", json={"name": "more", "scope": "read"})
    assert refusal(response) == (409, "key_limit")


@pytest.mark.parametrize("scope", [None, "publish", "read", "admin"])
async def test_each_scope_reaches_its_own_routes_and_no_others(world, scope):
    key = (await make_key(world, scope))["key"] if scope else "wrong"
    for operation in OPERATIONS:
        path, method = re.sub("{.+?}", "none", operation.path), operation.method
        allowed = {
            None: False,
            "publish": method == "POST" and path.endswith(("/events", "/batch")),
            "read": method == "GET" and not path.endswith(("/secret", "/keys")),
            "admin": True,
        }[scope]
        status = (await world.api.request(method, path, headers=bearing(key))).status_code
        if operation.scope == "pull":  # These take only an endpoint's token.
            assert status == 401
        elif allowed:
            assert status not in (401, 403, 500), (method, path)
        else:
            assert status == (403 if scope else 401), (method, path)


async def test_a_read_key_sees_no_secret_and_no_more_of_a_url_than_its_origin(world):
    await world.account()
    endpoint = await world.endpoint(
        "https://me:hidden@h.test/hidden?hidden", headers={"X-Token": "hidden"}
    )
    delivery = await world.deliver()
    await world.call("PUT", "/v1/event-types/strict", {})
    ids = {
        "endpoints": endpoint["id"],
        "events": delivery["event_id"],
        "deliveries": delivery["id"],
    }
    headers = bearing((await make_key(world, "read"))["key"])
    seen = ""
    for operation in OPERATIONS:
        if operation.scope == "read":
            path = re.sub(
                r"(\w+)/{id}", lambda found: f"{found[1]}/{ids[found[1]]}", operation.path
            )
            path = re.sub("{name.*}", "strict", path.replace("{account}", "acme"))
            if path == "/v1/events":
                path += f"?q={delivery['event_id']}"
            seen += (await world.api.get(path, headers=headers)).raise_for_status().text
    assert '"url":"https://h.test"' in seen
    assert "hidden" not in seen and "whsec_" not in seen
    assert "/hidden" in (await world.api.get(f"{A}/endpoints")).text


async def test_neither_a_known_key_nor_a_flood_of_wrong_ones_costs_a_read_each(
    world, following, monkeypatch
):
    known, store, reads = (await make_key(world, "read"))["key"], world.engine.store, []
    read = store.read
    monkeypatch.setattr(store, "read", lambda: reads.append(1) or read())
    tried = [known, UNKNOWN, "wrong"] * 300
    results = await asyncio.gather(
        *(keys.scope_of(world.engine, key.encode()) for key in tried), return_exceptions=True
    )
    assert [getattr(each, "status", each) for each in results] == ["read", 401, 401] * 300
    assert len(reads) < 10


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_another_node_takes_a_new_key_at_once_and_drops_a_revoked_one_at_its_next_poll(
    world, following, tmp_path, database
):
    async with World(tmp_path, database) as other:
        made = await make_key(other, "read")
        assert await status_with(world, made["key"]) == 200
        await other.call("DELETE", f"/v1/keys/{made['id']}")
    await world.engine.context.cache.catch_up()
    assert await status_with(world, made["key"]) == 401
