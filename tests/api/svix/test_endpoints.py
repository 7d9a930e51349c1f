from pombo.domain.times import HOUR, MINUTE
from tests.support.world import START, URL, sqlite_only, stamp

BARE_SECRET = "a" * 32


async def test_an_endpoint_is_the_same_in_both_apis(world, svix):
    made = await svix.endpoint(filterTypes=["a"], channels=["eu"], secret=BARE_SECRET, rateLimit=3)
    own = await world.get(f"/endpoints/{made['id']}")
    assert (own["external_id"], own["event_types"], own["rate_per_second"]) == ("main", ["a"], 3)
    assert (made["eventTypes"], made["throttleRate"], made["disabled"]) == (["a"], 3, False)
    assert await svix("GET", "endpoint/main") == await svix("GET", f"endpoint/{made['id']}") == made
    assert await svix("GET", "endpoint/main/secret") == {"key": f"whsec_{BARE_SECRET}"}
    assert await svix.refused("POST", "endpoint", {"url": URL, "uid": "main"}) == (409, "conflict")
    await svix("DELETE", "endpoint/main")
    assert await svix.all("endpoint") == []


@sqlite_only
async def test_put_clears_only_what_svix_has_a_field_for(world, svix):
    own = await world.endpoint(
        filter={"n": [1]}, headers={"X-A": "1"}, channels=["eu"], description="d"
    )
    patched = await svix("PATCH", f"endpoint/{own['id']}", {"uid": "main", "eventTypes": ["a"]})
    assert (patched["channels"], patched["description"]) == (["eu"], "d")
    assert (await svix("PATCH", "endpoint/main", {"eventTypes": None}))["eventTypes"] is None
    put = await svix("PUT", "endpoint/main", {"url": URL})
    assert (put["channels"], put["description"], put["uid"]) == (None, "", None)
    now = await world.get(f"/endpoints/{own['id']}")
    assert (now["filter"], now["headers"]) == (own["filter"], own["headers"])
    assert (await svix.send("PUT", "endpoint/new", {"url": URL, "uid": "new"})).status_code == 201


async def test_a_disabled_endpoint_gets_nothing_and_is_enabled_without_a_test(world, svix):
    await svix.endpoint(disabled=True)
    await svix.message()
    assert (await svix("PATCH", "endpoint/main", {"disabled": False}))["disabled"] is False
    sent = await svix.message()
    assert (await svix("PATCH", "endpoint/main", {"disabled": True}))["disabled"] is True
    await svix.message()
    assert world.sender.event_ids == [sent["id"]]


@sqlite_only
async def test_sending_a_paused_endpoint_back_as_shown_keeps_what_waits(world, svix):
    own = await world.endpoint(external_id="main")
    await world.act(own, "pause")
    sent = await svix.message()
    await svix("PUT", "endpoint/main", await svix("GET", "endpoint/main"))
    await svix("PATCH", "endpoint/main", {"disabled": False})
    assert world.sender.event_ids == [sent["id"]]


@sqlite_only
async def test_a_policy_with_a_challenge_and_the_address_guard_still_apply(world, svix):
    await world.account(policy="strict")
    assert (await svix.endpoint())["disabled"] is True
    assert await svix.refused("PATCH", "endpoint/main", {"disabled": False}) == (
        409,
        "test_required",
    )
    assert await svix.refused("POST", "endpoint", {"url": "https://127.0.0.1/"}) == (
        422,
        "body.url",
    )


@sqlite_only
async def test_headers_are_patched_and_credentials_withheld(world, svix):
    await svix.endpoint()
    path = "endpoint/main/headers"
    await svix(
        "PUT", path, {"headers": {"Authorization": "Bearer x", "A": "1", "B": "2", "C": "3"}}
    )
    await svix("PATCH", path, {"headers": {"a": "9", "B": None}, "deleteHeaders": ["c"]})
    assert await svix("GET", path) == {"headers": {"a": "9"}, "sensitive": ["Authorization"]}
    await svix.message()
    assert dict(world.sender.sent[0].request.headers).items() >= {
        ("Authorization", "Bearer x"),
        ("a", "9"),
    }
    assert await world.pages("/v1/audit", action="endpoint.headers_read")


@sqlite_only
async def test_a_secret_is_rotated_with_its_grace(world, svix):
    await svix.endpoint()
    await svix(
        "POST", "endpoint/main/secret/rotate", {"key": BARE_SECRET, "gracePeriodSeconds": 60}
    )
    await svix.message()
    await world.advance(2 * MINUTE)
    await svix.message()
    assert [len(sent.request.secrets) for sent in world.sender.sent] == [2, 1]
    assert world.sender.sent[1].request.secrets[0] == f"whsec_{BARE_SECRET}"


async def test_stats_count_attempts_in_any_range(world, svix):
    await svix.endpoint()
    for _ in range(6):  # One failure and two successes, every 40 minutes.
        world.sender.script(500)
        await svix.message()
        await svix.message()
        await world.advance(40 * MINUTE)

    async def counts(**times):
        stats = await svix(
            "GET", "endpoint/main/stats", **{k: stamp(START + t) for k, t in times.items()}
        )
        return stats["success"], stats["fail"]

    assert await counts() == (12, 6)
    assert await counts(since=30 * MINUTE) == (10, 5)
    assert await counts(since=30 * MINUTE, until=3 * HOUR + MINUTE) == (8, 4)
    assert await counts(since=30 * MINUTE, until=50 * MINUTE) == (2, 1)


async def test_recover_resends_what_failed(world, svix):
    await world.account(policy="simple")
    await svix.endpoint()
    world.sender.script(400, 200, 400)
    sent = [(await svix.message())["id"] for _ in range(3)]
    task = await svix("POST", "endpoint/main/recover", {"since": stamp(START)})
    assert task["task"] == "endpoint.recover"
    assert world.sender.event_ids == [*sent, sent[0], sent[2]]


@sqlite_only
async def test_an_example_goes_to_one_endpoint(world, svix):
    await svix.endpoint()
    await svix.endpoint("other")
    schemas = {"1": {"examples": [{"n": 1}, {"n": 2}]}}
    await svix("POST", "/event-type", {"name": "a", "description": "", "schemas": schemas})
    path = "endpoint/main/send-example"
    for body in (
        {"eventType": "a"},
        {"eventType": "a", "exampleIndex": 1},
        {"eventType": "svix.ping"},
        {"eventType": "b", "payload": {"own": 1}},
    ):
        assert (await svix("POST", path, body))["id"] == world.sender.event_ids[-1]
    assert [sent.request.body for sent in world.sender.sent] == [
        b'{"n":1}',
        b'{"n":2}',
        b'{"success":true}',
        b'{"own":1}',
    ]
    assert await svix.refused("POST", path, {"eventType": "a", "exampleIndex": 2}) == (
        400,
        "invalid_scheme",
    )
