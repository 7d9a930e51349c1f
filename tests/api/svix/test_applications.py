import asyncio

from pombo.domain.times import SECOND
from tests.support.world import refusal, sqlite_only

MESSAGE = {"eventType": "a", "payload": {}}


async def test_an_application_is_an_account_that_sends_as_svix_does(world, svix):
    app = await svix.app("globex", metadata={"plan": "pro"}, rateLimit=7, fromANewerSdk=1)
    account = await world.get("/v1/accounts/globex")
    assert (account["envelope"], account["svix_headers"]) == ("none", True)
    assert (account["metadata"], account["rate_per_second"]) == ({"plan": "pro"}, 7)
    assert app["id"].startswith("app_")
    assert await svix("GET", f"/app/{app['id']}/") == await svix("GET", "/app/globex") == app


async def test_an_account_from_v1_is_an_application_and_keeps_its_envelope(world, svix):
    await world.account("initech")
    app = await svix("PATCH", "/app/initech", {"name": "Initech"})
    assert (app["id"], app["uid"], app["name"]) == ("initech", "initech", "Initech")
    event = await world.publish(data=[1.50], account="initech")
    await svix.message("initech")
    assert await svix.all("/app/initech/msg", "payload") == [{"n": 1}, {"data": [1.5]}]
    assert (await world.get("/v1/accounts/initech"))["envelope"] == "data"
    assert (await svix("GET", f"/app/initech/msg/{event['id']}"))["eventType"] == "order.paid"


async def test_a_uid_is_taken_once(svix):
    body = {"name": "Other", "uid": "acme"}
    assert await svix.refused("POST", "/app", body) == (409, "conflict")
    again = await svix.send("POST", "/app", body, get_if_exists="true")
    assert (again.status_code, again.json()["name"]) == (200, "Acme")
    other = await svix.app("other")
    for taken in ("acme", again.json()["id"]):
        assert await svix.refused("PATCH", f"/app/{other['id']}", {"uid": taken}) == (
            409,
            "conflict",
        )


async def test_requests_that_race_for_a_uid_get_one_application(svix):
    body = {"name": "New", "uid": "new"}
    made = await asyncio.gather(*(svix("POST", "/app", body, get_if_exists=True) for _ in range(4)))
    assert len({app["id"] for app in made}) == 1


async def test_a_message_follows_a_uid_at_once_to_another_application(world, svix):
    first = await svix("GET", "")
    await svix.message()
    await svix("PATCH", "", {"uid": "renamed"})
    assert await svix.refused("POST", "msg", MESSAGE) == (404, "not_found")
    assert refusal(await world.api.put("/v1/accounts/renamed")) == (409, "external_id_conflict")
    second = await svix.app()
    sent = [await svix.message(name) for name in ("acme", "renamed", "acme")]
    await svix("PATCH", f"/app/{second['id']}", {"uid": None})
    await svix("PATCH", "/app/renamed", {"uid": "acme"})
    last = await svix.message()
    assert await svix.all(f"/app/{second['id']}/msg") == [sent[2]["id"], sent[0]["id"]]
    assert (await svix.all(f"/app/{first['id']}/msg"))[:2] == [last["id"], sent[1]["id"]]


async def test_put_replaces_and_patch_changes_what_it_names(world, svix):
    app = await svix.app("a", metadata={"k": "v"}, throttleRate=5)
    await world.advance(SECOND)
    patched = await svix("PATCH", "/app/a", {"name": "New"})
    assert (
        patched == app | {"name": "New", "updatedAt": patched["updatedAt"]} != app | {"name": "New"}
    )
    put = await svix("PUT", "/app/a", {"name": "Bare"})
    assert (put["id"], put.get("uid"), put["metadata"], put["throttleRate"]) == (
        app["id"],
        None,
        {},
        None,
    )
    assert (await svix.send("PUT", "/app/b", {"name": "B", "uid": "b"})).status_code == 201


async def test_a_deleted_application_frees_its_names(svix):
    old = await svix("GET", "")
    await svix.message(old["id"])
    await svix("DELETE", "")
    assert (await svix.app())["id"] != old["id"]
    assert await svix.refused("POST", f"/app/{old['id']}/msg", MESSAGE) == (404, "not_found")


async def test_a_list_goes_both_ways_and_survives_deleting_its_items(svix):
    for uid in "bcde":
        await svix.app(uid)
    assert await svix.all("/app", "uid", limit=2) == ["acme", *"bcde"]
    assert await svix.all("/app", "uid", limit=2, order="descending") == [*"edcb", "acme"]
    assert await svix.all("/app", "uid", iterator=(await svix("GET", "/app/c"))["id"]) == [*"de"]
    first = await svix("GET", "/app", limit=3)
    await svix("DELETE", "/app/c")
    second = await svix("GET", "/app", limit=3, iterator=first["iterator"])
    back = await svix("GET", "/app", limit=1, iterator=second["prevIterator"])
    assert [[app["uid"] for app in page["data"]] for page in (second, back)] == [[*"de"], ["b"]]
    assert (second["done"], back["done"]) == (True, False)


@sqlite_only
async def test_errors_have_the_shapes_and_codes_of_svix(svix):
    for request, query, expected in (
        (("GET", "/app"), {"token": "wrong"}, (401, "authentication_failed")),
        (("GET", "/app/nobody"), {}, (404, "not_found")),
        (("GET", "/app/no%00body"), {}, (404, "not_found")),
        (("GET", "msg/a%00b"), {}, (404, "not_found")),
        (("GET", "/nothing"), {}, (404, "not_found")),
        (("DELETE", "/app"), {}, (405, "method_not_allowed")),
        (("POST", "/app", {"name": ""}), {}, (422, "body.name")),
        (("POST", "/app", {"name": "a", "throttleRate": 0}), {}, (422, "body.throttleRate")),
        (("GET", "/app"), {"limit": 251}, (422, "query.limit")),
        (("GET", "/app"), {"iterator": "app_gone"}, (422, "query.iterator")),
        (
            ("GET", "/app"),
            {"exclude_apps_with_no_endpoints": True},
            (422, "query.exclude_apps_with_no_endpoints"),
        ),
        (
            ("POST", "msg", MESSAGE | {"payload": {"a": "x" * 2**20}}),
            {},
            (413, "payload_too_large"),
        ),
    ):
        assert await svix.refused(*request, **query) == expected


@sqlite_only
async def test_a_route_of_hosted_svix_says_so(world, svix):
    for method, path in (
        ("GET", "integration"),
        ("GET", "endpoint/main/transformation"),
        ("POST", "msg/expunge-all-contents"),
        ("POST", "msg/batch"),
        ("GET", "destination"),
        ("POST", "/event-type/import/openapi"),
        ("POST", "/auth/app/acme/expire-all"),
        ("GET", "/stream"),
    ):
        assert await svix.refused(method, path) == (501, "not_implemented")
    assert "hosted Svix" in (await world.api.get("/ingest/api/v1/source")).json()["detail"]


@sqlite_only
async def test_keys_keep_their_scopes(world, svix):
    await svix.endpoint(url="https://h.test/secret-path", headers={"X-Team": "a"})
    read, publish = [
        (await world.call("POST", "/v1/keys", {"name": scope, "scope": scope}))["key"]
        for scope in ("read", "publish")
    ]
    await svix("POST", "msg", MESSAGE, token=publish)
    for path in ("endpoint", "attempt/endpoint/main"):
        assert await svix.all(path, "url", token=read) == ["https://h.test"]
    assert await svix("GET", "endpoint/main/headers", token=read) == {
        "headers": {},
        "sensitive": ["X-Team"],
    }
    for token, *request in (
        (read, "GET", "endpoint/main/secret"),
        (read, "POST", "msg", MESSAGE),
        (publish, "GET", "msg"),
        (publish, "POST", "/app/new/msg", MESSAGE | {"application": {"name": "n", "uid": "new"}}),
    ):
        assert await svix.refused(*request, token=token) == (403, "insufficient access")


@sqlite_only
async def test_health_needs_no_key(svix):
    assert (await svix("GET", "/health", token="none"))["database"] == {"status": "ok"}
    assert (await svix.send("HEAD", "/health/ping", token="none")).status_code == 204


async def test_deleting_an_imported_application_keeps_only_that_it_was_imported(world, svix):
    endpoint = {"id": "ep_1", "url": "https://example.com/hook", "secret": "whsec_" + "A" * 32}
    given = {"application": {"id": "app_1", "name": "Old", "endpoints": [endpoint]}}

    async def outcomes(**more):
        answer = await world.call("POST", "/v1/imports/svix", given | more)
        return [each["outcome"] for each in answer["results"]]

    assert await outcomes() == ["created", "created"]
    await svix("DELETE", "/app/app_1")
    [(name, sealed)] = await world.sql("SELECT name, digests FROM svix_imports")
    assert world.engine.vault.open(sealed, name) == b"{}"
    assert await outcomes() == ["deleted_here"]
    assert await outcomes(restore=True) == ["created", "created"]
