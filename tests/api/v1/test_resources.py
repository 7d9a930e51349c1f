"""Accounts, endpoints and lists, as the API shows them."""

import pytest

from pombo.domain.times import HOUR
from pombo.store import StoreError
from tests.support.world import HOLD, START, URL, A, path_of, refusal, stamp

STANDARD = {
    "name": "standard",
    "schedule": ["5s", "1m", "5m", "30m", "2h", "5h", "10h", "14h", "20h", "24h"],
    "schedule_from": "previous_attempt",
    "window": "4d",
    "jitter": 0.1,
    "timeout": "15s",
    "max_response_bytes": 8192,
    "oversized_response": "ignore",
    "on_unsafe_address": "retry",
    "on_edit": "keep",
    "disable_after": "5d",
    "catch_up": True,
    "challenge": False,
    "envelope": "data",
    "endpoint_concurrency": 16,
    "account_concurrency": 64,
    "daily_attempts": None,
    "max_backlog": 1_000_000,
    "max_endpoints": 50,
    "resends_per_minute": 60,
    "responses": {"410": "disable"},
}


@pytest.fixture
async def endpoint(world):
    await world.account(policy="simple")
    return await world.endpoint()


def ids(items):
    return [item["id"] for item in items]


async def test_put_creates_an_account_and_then_changes_only_what_is_given(world):
    created = await world.api.put(A, json={"name": "Acme"})
    changed = await world.api.put(A, json={"policy": "simple"})
    assert (created.status_code, created.json()["policy"]) == (201, "strict")
    assert (changed.status_code, changed.json()) == (200, created.json() | {"policy": "simple"})
    assert changed.json()["envelope"] == "data"
    await world.account(envelope="none", name=None)
    assert (await world.api.put(A)).json() == changed.json() | {"envelope": "none", "name": None}


async def test_the_default_policy_and_environment_come_from_the_settings(world):
    await world.restart(default_policy="simple", environments=["live", "test"])
    account = await world.account()
    assert (account["policy"], account["envelope"]) == ("simple", "payload")
    assert (
        (await world.endpoint())["environment"] == (await world.publish())["environment"] == "live"
    )


async def test_the_start_is_stopped_by_a_missing_policy_or_a_wrong_key(world):
    await world.restart(policies={"gold": {"extends": "strict"}})
    await world.account(policy="gold")
    await world.crash()
    with pytest.raises(StoreError, match=r"policies\.gold.*acme"):
        await world.open(policies={})
    with pytest.raises(StoreError, match="POMBO_SECRET_KEY"):
        await world.open(secret_key="x" * 32)
    await world.open()


async def test_the_built_in_policies_have_their_stated_numbers(world):
    assert await world.get("/v1/policies/standard") == STANDARD
    table = {
        "on_unsafe_address": ("pause", "pause"),
        "on_edit": ("cancel", "cancel"),
        "disable_after": (None, None),
        "catch_up": (False, False),
        "schedule": (["1m", "5m", "30m", "2h", "6h", "23h"], ["1m", "5m", "30m", "2h"]),
        "window": ("24h", "24h"),
        "jitter": (0.1, 0),
        "daily_attempts": (10_000, None),
        "max_backlog": (2000, 1_000_000),
    }
    strict, simple = [await world.get(f"/v1/policies/{name}") for name in ("strict", "simple")]
    assert {key: (strict[key], simple[key]) for key in table} == table


async def test_urls_are_saved_in_one_form(world, endpoint):
    for given, saved in [
        (" HTTPS://H.test/AbC ", "https://h.test/AbC"),
        ("https://h.test", "https://h.test/"),
        ("https://faß.test/", "https://xn--fa-hia.test/"),
        ("https://h.test/p?a=1%3A2&sp=%2Frun", "https://h.test/p?a=1%3A2&sp=%2Frun"),
    ]:
        assert (await world.edit(endpoint, url=given))["url"] == saved
        await world.publish()
        assert world.sender.sent[-1].request.url == saved


async def test_credentials_and_header_values_are_masked_and_survive_being_sent_back(world):
    await world.account()
    url, headers = "https://u:p%40ss@h.test/", {"X-Token": "t0ken"}
    endpoint = await world.endpoint(url, headers=headers)
    shown = [
        await world.get(path_of(endpoint)),
        await world.edit(endpoint, url=endpoint["url"], headers=endpoint["headers"]),
        *await world.pages("/endpoints"),
        *await world.pages("/v1/endpoints"),
    ]
    endpoint.pop("secret")
    assert shown == [endpoint] * 4
    assert (endpoint["url"], endpoint["headers"]) == ("https://***@h.test/", {"X-Token": "***"})
    await world.publish()
    request = world.sender.sent[0].request
    assert (request.url, request.headers) == (url, headers)


async def test_a_mask_is_never_saved_in_place_of_a_value(world):
    await world.account()
    endpoint = await world.endpoint("https://u:p@h.test/", headers={"X-Token": "t0ken"})
    for masked in ({"url": "https://***@h.test/new"}, {"headers": {"X-Renamed": "***"}}):
        for method, path in (("PATCH", path_of(endpoint)), ("POST", f"{A}/endpoints")):
            response = await world.api.request(method, path, json={"url": URL} | masked)
            assert refusal(response) == (422, "invalid_request"), (method, masked)


async def test_an_external_id_is_used_once_in_an_account(world, endpoint):
    first = await world.endpoint(external_id="old-1")
    response = await world.api.post(f"{A}/endpoints", json={"url": URL, "external_id": "old-1"})
    assert refusal(response) == (409, "external_id_conflict")
    assert first["secret"] != endpoint["secret"]


async def test_another_accounts_ids_are_not_found(world, endpoint):
    delivery = await world.deliver()
    await world.account("other")
    here, event = f"/endpoints/{endpoint['id']}", f"/events/{delivery['event_id']}"
    calls = [(method, here, None) for method in ("GET", "PATCH", "DELETE")]
    calls += [("GET", f"{here}/{tail}", None) for tail in ("secret", "deliveries")]
    calls += [("POST", f"{here}/{a}", None) for a in ("test", "activate", "pause", "secret/rotate")]
    calls += [
        ("POST", f"{here}/recover", {"since": stamp(START)}),
        ("GET", event, None),
        ("DELETE", event, None),
        ("GET", f"/deliveries/{delivery['id']}", None),
        ("POST", f"/deliveries/{delivery['id']}/resend", None),
        ("GET", "/events/%00", None),
    ]
    for account in ("other", "nobody"):
        for method, path, body in calls:
            response = await world.api.request(method, f"/v1/accounts/{account}{path}", json=body)
            assert refusal(response) == (404, "not_found"), path
    response = await world.api.post("/v1/accounts/nobody/events", json={"type": "a", "data": 1})
    assert refusal(response) == (404, "not_found")


async def test_what_was_made_in_one_instant_is_listed_once_newest_first(world):
    accounts = [await world.account(name) for name in ("b", "acme", "c")]
    endpoints = [await world.endpoint(event_types=[f"t{n}"]) for n in range(3)]
    world.sender.script(200, 404, 503, 200, HOLD)
    events = await world.publish_many(7, "t0")
    deliveries = [event["deliveries"][0] for event in events]
    for path, made in [
        ("/v1/accounts", accounts),
        ("/endpoints", endpoints),
        ("/v1/endpoints", endpoints),
        ("/events", events),
        (f"{path_of(endpoints[0])}/deliveries", deliveries),
    ]:
        assert ids(await world.pages(path, limit=2)) == ids(made)[::-1]
    attempts = await world.pages("/v1/attempts", limit=3, account="acme")
    assert ids(each["delivery"] for each in attempts) == ids(deliveries[:4])[::-1]


async def test_a_page_has_fifty_by_default_and_newer_items_do_not_shift_the_next(world, endpoint):
    events = await world.publish_many(100)
    first = await world.get("/events")
    await world.publish()
    second = await world.get("/events", cursor=first["next_cursor"])
    assert ids(first["data"] + second["data"]) == ids(events)[::-1]
    assert (len(first["data"]), second["next_cursor"]) == (50, None)


async def test_deliveries_that_have_not_ended_are_filtered_too(world, endpoint):
    await world.account(policy="strict")  # One slot.
    world.sender.script(200, HOLD)
    made = [(await world.deliver(event_type))["id"] for event_type in "aaba"]
    for query, expected in [
        ({}, [3, 2, 1, 0]),
        ({"event_type": "a"}, [3, 1, 0]),
        ({"state": "pending"}, [3, 2]),
        ({"state": "pending", "event_type": "b"}, [2]),
        ({"state": "sending", "event_type": "a"}, [1]),
        ({"state": "sending", "event_type": "b"}, []),
    ]:
        assert ids(await world.deliveries(endpoint, **query)) == [made[n] for n in expected]


async def test_deliveries_are_filtered_by_state_type_and_time(world, endpoint):
    made = []
    for status, event_type in [(200, "a"), (404, "a"), (404, "b"), (200, "b")]:
        world.sender.script(status)
        made.append((await world.deliver(event_type))["id"])
        await world.advance(HOUR)
    for query, expected in [
        ({"state": "failed"}, [2, 1]),
        ({"event_type": "a"}, [1, 0]),
        ({"state": "delivered", "event_type": "b"}, [3]),
        ({"since": stamp(START + HOUR), "until": stamp(START + 3 * HOUR)}, [2, 1]),
        (
            {"since": "0001-01-01T00:00:00+14:00", "until": "9999-12-31T23:59:59-14:00"},
            [3, 2, 1, 0],
        ),
    ]:
        assert ids(await world.deliveries(endpoint, **query)) == [made[n] for n in expected]
