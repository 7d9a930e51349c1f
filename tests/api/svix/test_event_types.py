from tests.support.world import refusal, sqlite_only

SCHEMAS = {"2": {"type": "array"}, "10": {"type": "object", "examples": [{"n": 1}]}}


async def test_the_latest_version_is_the_catalogues_schema(world, svix):
    body = {
        "name": "a.b",
        "description": "d",
        "schemas": SCHEMAS,
        "deprecated": True,
        "groupName": "g",
    }
    made = await svix("POST", "/event-type", body)
    assert made.items() >= body.items()
    own = await world.get("/v1/event-types/a.b")
    assert (own["schema"], own["example"]) == (SCHEMAS["10"], {"n": 1})
    assert (await svix("PATCH", "/event-type/a.b", {"description": "e"}))["schemas"] == SCHEMAS
    await world.call("PUT", "/v1/event-types/a.b", {"schema": {"type": "null"}})
    assert (await svix("GET", "/event-type/a.b"))["schemas"] == {"1": {"type": "null"}}
    put = await svix("PUT", "/event-type/a.b", {"description": "f"})
    assert (put["schemas"], put["deprecated"], put["createdAt"]) == (None, False, made["createdAt"])


async def test_deleting_archives_and_creating_brings_back(world, svix):
    body = {"name": "a", "description": ""}
    await svix("POST", "/event-type", body)
    assert await svix.refused("POST", "/event-type", body) == (409, "event_type_exists")
    await svix("DELETE", "/event-type/a")
    assert await svix.all("/event-type", "name") == await world.pages("/v1/event-types") == []
    assert await svix.all("/event-type", "archived", include_archived=True) == [True]
    await svix("PUT", "/event-type/b", body)
    for status, names in (("active", "b"), ("archived", "a"), ("all", "ab")):
        assert await svix.all("/event-type", "name", archive_status=status) == [*names]
    assert (await svix("POST", "/event-type", body))["archived"] is False
    await svix("DELETE", "/event-type/a", expunge=True)
    for method in ("GET", "PATCH", "DELETE"):
        assert await svix.refused(method, "/event-type/a") == (404, "not_found")


async def test_the_list_is_by_name_in_both_directions(svix):
    for name in "cabd":
        await svix("PUT", f"/event-type/{name}", {"description": "", "schemas": SCHEMAS})
    assert await svix.all("/event-type", "name", limit=3) == [*"abcd"]
    assert await svix.all("/event-type", "name", limit=3, order="descending") == [*"dcba"]
    assert await svix.all("/event-type", "name", iterator="-c") == [*"ab"]
    assert await svix.all("/event-type", "schemas", iterator="c") == [None]
    assert await svix.all("/event-type", "schemas", iterator="c", with_content=True) == [SCHEMAS]


@sqlite_only
async def test_an_enforced_schema_stays_valid_and_holds_in_both_apis(world, svix):
    await world.call("PUT", "/v1/event-types/a", {"schema": {"required": ["n"]}, "enforce": True})
    bad = {"schemas": {"1": {"type": "nothing"}}}
    assert (await svix.refused("PATCH", "/event-type/a", bad))[0] == 422
    await svix("PATCH", "/event-type/a", {"schemas": {"1": {"required": ["m"]}}})
    assert await svix.refused("POST", "msg", {"eventType": "a", "payload": {"n": 1}}) == (
        422,
        "body.payload",
    )
    await svix("DELETE", "/event-type/a")
    await svix.message(eventType="a")
    assert refusal(await world.api.get("/v1/event-types/a")) == (404, "not_found")
