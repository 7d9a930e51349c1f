"""The audit log: who is named, what is kept, and how it is searched."""

import pytest

from pombo.domain.times import DAY, MINUTE
from pombo.store.access import audit
from tests.support.world import A, moment, path_of, refusal, sqlite_only, stamp

ERASED = {"key_id": None, "actor": None, "environment": None, "target": None, "details": {}}


async def log(world, **filters):
    return await world.pages("/v1/audit", **filters)


async def actions(world, **filters):
    return [entry["action"] for entry in await log(world, **filters)]


async def test_an_entry_says_who_did_what_and_when(world):
    await world.account(policy="simple")
    key = await world.call("POST", "/v1/keys", {"name": "billing", "scope": "admin"})
    await world.advance(MINUTE)
    headers = {"Authorization": f"Bearer {key['key']}"}
    await world.api.put(A, json={"policy": "standard", "name": "Acme"}, headers=headers)
    changed, _, created = await log(world)
    assert moment(changed.pop("created_at")) == world.now
    assert changed == {
        "id": changed["id"],
        "action": "account.changed",
        "via": "api",
        "key": "billing",
        "key_id": key["id"],
        "actor": None,
        "account": "acme",
        "environment": None,
        "target": None,
        "details": {
            "changed": ["name", "policy"],
            "policy": "standard",
            "previous_policy": "simple",
        },
    }
    assert (created["key"], created["key_id"]) == ("admin", None)


async def test_an_edit_names_its_fields_and_holds_no_secret(world):
    await world.account(policy="standard")
    endpoint = await world.endpoint("https://me:url-token@h.test/path-token")
    await world.edit(endpoint, url="https://new.test/path-token", headers={"X-Key": "header-token"})
    rotated = await world.act(endpoint, "secret/rotate")
    link = await world.call("POST", "/portal-links", {})
    key = await world.call("POST", "/v1/keys", {"name": "billing", "scope": "admin"})
    [entry] = await log(world, action="endpoint.changed")
    assert sorted(entry["details"].pop("changed")) == ["headers", "url"]
    assert entry["details"] == {"origin": "https://new.test"}
    stored = str(await world.sql("SELECT * FROM audit"))
    for secret in ("-token", endpoint["secret"], rotated["secret"], link["url"][-40:], key["key"]):
        assert secret not in stored


async def test_a_call_that_changes_nothing_or_is_refused_leaves_no_entry(world):
    await world.account(name="Acme", policy="standard")
    endpoint = await world.endpoint()
    await world.call("PUT", "/v1/event-types/a.b", {"example": {"n": 1}})
    before = await log(world)
    await world.account(name="Acme", svix_headers=False)
    await world.edit(endpoint, url=endpoint["url"], ordered=False)
    await world.act(endpoint, "activate")
    await world.act(endpoint, "recover", since=stamp(world.now), dry_run=True)
    await world.call("PUT", "/v1/event-types/a.b", {"example": {"n": 1}})
    await world.call("DELETE", "/v1/hold")
    await world.call("DELETE", "/hold")
    await world.publish()
    assert not (await world.api.patch(path_of(endpoint), json={"url": "ftp://h"})).is_success
    assert await log(world) == before


async def test_a_change_whose_entry_cannot_be_written_does_not_happen(world, monkeypatch):
    await world.account()
    endpoint = await world.endpoint()
    monkeypatch.setattr(audit, "_INSERT", audit._INSERT.replace("audit", "missing"))
    assert (await world.api.delete(path_of(endpoint))).status_code == 500
    assert "whsec_" not in (await world.api.get(path_of(endpoint) + "/secret")).text
    assert await world.state(endpoint) == ("active", None)


async def test_filters_and_pages(world):
    await world.account()
    await world.account("other")
    await world.advance(MINUTE)
    sandbox = await world.endpoint(environment="sandbox")
    await world.endpoint(account="other")
    await world.act(sandbox, "pause")
    everything = await log(world)
    assert await log(world, limit=2) == everything == await log(world, key="admin", via="api")
    assert await actions(world, account="other") == ["endpoint.created", "account.created"]
    own = ["endpoint.paused", "endpoint.created"]
    assert await actions(world, target=sandbox["id"]) == own
    assert await actions(world, environment="sandbox", limit=1) == own
    assert await actions(world, account="acme", since=stamp(world.now)) == own
    assert await actions(world, until=stamp(world.now), limit=1) == ["account.created"] * 2
    assert await actions(world, via="console") == await actions(world, actor="ana") == []


@sqlite_only
@pytest.mark.parametrize("query", ["action=endpoint.pause", "via=x", "key=", "who=a", "cursor=1"])
async def test_a_wrong_filter_is_refused_and_named(world, query):
    answer = await world.api.get(f"/v1/audit?{query}")
    assert refusal(answer) == (422, "invalid_request")
    assert query.partition("=")[0] in answer.json()["detail"]


async def test_a_deleted_accounts_entries_keep_only_its_id_the_key_the_action_and_the_time(world):
    await world.account()
    endpoint = await world.endpoint()
    await world.call("POST", "/portal-links", {"actor": "ana"})
    before = await log(world)
    await world.call("DELETE", "")
    await world.account()
    for _ in range(2):  # It reads the same before and after retention has rewritten the rows.
        new, deletion, *older = await log(world, account="acme")
        assert older == [entry | ERASED for entry in before]
        assert (deletion["action"], deletion["key"]) == ("account.deleted", "admin")
        assert new["details"] == {"policy": "strict"}
        assert await log(world, target=endpoint["id"]) == []
        await world.purge()
    stored = str(await world.sql("SELECT * FROM audit"))
    assert not any(text in stored for text in ("ana", "h.test", endpoint["id"], "production"))


@pytest.mark.parametrize("world_options", [{"retention": {"audit": "90d"}}])
async def test_entries_have_a_retention_of_their_own(world):
    await world.account()
    await world.advance(90 * DAY - 1)
    await world.purge()
    assert await actions(world) == ["account.created"]
    await world.advance(1)
    assert await actions(world) == []
    await world.advance(MINUTE)
    await world.purge()
    assert await world.count("audit") == 0
