"""An account that cannot be served stops no other, loses nothing, and can be mended."""

import pytest
from structlog.testing import capture_logs

from pombo.domain.times import DAY, MINUTE, SECOND
from pombo.operations.pages import console_queries
from pombo.operations.paging import Paging
from pombo.rules import overdue, publishing, results
from tests.support.world import HOLD, URL, A, World, path_of, refusal, sqlite_only

OTHER = "https://h.test/other"
EVENT = {"type": "a", "data": 1}
SET_ASIDE = 503, "account_set_aside"

LEDGER = "accounts", "ledger", "id = 'acme'"
ENDPOINT = "account = (SELECT key FROM accounts WHERE id = 'acme')"
# The table, column and row to damage, the value to put there, and the cause that is reported.
DAMAGE = {
    "not JSON": (*LEDGER, '{"clock":', "ledger"),
    "empty": (*LEDGER, "", "ledger"),
    "large": (*LEDGER, "[" * 10_000, "ledger"),
    "wrong shape": (*LEDGER, '{"lanes":[1]}', "ledger"),
    "no lane": (*LEDGER, "{}", "ledger"),
    "unknown policy": ("accounts", "policy", "id = 'acme'", "newer", "policy"),
    "undecryptable": ("endpoints", "credentials", ENDPOINT, b"x" * 40, "endpoint"),
    "cut short": ("endpoints", "credentials", ENDPOINT, b"x", "endpoint"),
    "undecodable": ("endpoints", "filter", ENDPOINT, "{", "endpoint"),
}
each_damage = pytest.mark.parametrize("kind", DAMAGE)


@pytest.fixture
async def endpoint(world):
    await world.account("other", policy="simple")
    await world.endpoint(OTHER, "other")
    await world.account(policy="simple")
    return await world.endpoint()


async def write(world, sql, *parameters):
    async with world.engine.store.write() as tx:
        await tx.fetch(sql, *parameters)


async def damage(world, kind):
    """Gives a function that undoes it."""
    table, column, row, value, _ = DAMAGE[kind]
    [(key,)] = await world.sql("SELECT key FROM accounts WHERE id = 'acme'")
    [(before,)] = await world.sql(f"SELECT {column} FROM {table} WHERE {row}")
    sql = f"UPDATE {table} SET {column} = $1 WHERE {row}"
    await write(world, sql, value)
    world.engine.endpoints.forget(key)
    return lambda: write(world, sql, before)


async def add_to_outbox(world, account, count=1):
    async with world.engine.store.write() as tx:
        sql = "INSERT INTO outbox (account, type, data) VALUES ($1, 'a', '1')"
        await tx.execute_each(sql, [(account,)] * count)


def events_of(logs):
    return [each["event"] for each in logs if each["log_level"] != "info"]


@each_damage
async def test_the_others_go_on_and_nothing_of_it_is_lost(world, endpoint, kind):
    world.sender.script(503, HOLD, 503)
    waiting, in_flight = await world.deliver(), await world.deliver()
    healthy = await world.deliver(account="other")
    mend = await damage(world, kind)
    await add_to_outbox(world, "acme", 300)
    await add_to_outbox(world, "other")

    with capture_logs() as logs:
        await world.release()
        for _ in range(4):
            await world.advance(20 * SECOND)
            assert refusal(await world.api.post(f"{A}/events", json=EVENT)) == SET_ASIDE
        assert refusal(await world.api.post(f"{path_of(endpoint)}/pause")) == SET_ASIDE
    assert events_of(logs) == ["account set aside"]
    assert await world.ending(healthy, "other") == "delivered"
    assert (len(world.sender.to(OTHER)), await world.count("outbox")) == (3, 300)
    metrics = (await world.api.get("/metrics")).text
    assert "pombo_accounts_set_aside 1.0" in metrics
    assert f'_info{{account="acme",cause="{DAMAGE[kind][-1]}"}} 1.0' in metrics

    await mend()
    await world.advance(3 * SECOND)
    assert await world.ending(waiting) == "delivered"
    assert [each["status_code"] for each in (await world.delivery(in_flight))["attempts"]] == [200]
    assert len(world.sender.to(URL)) == 303
    assert "pombo_accounts_set_aside 0.0" in (await world.api.get("/metrics")).text


@each_damage
async def test_lists_of_all_accounts_go_on_and_it_can_be_deleted(world, endpoint, kind):
    await world.deliver()
    await world.act(endpoint, "pause")
    await world.deliver()
    await damage(world, kind)

    listed = await world.pages("/v1/accounts", limit=1)
    assert [(each["id"], each["usage"]["backlog"]) for each in listed] == [
        ("acme", 0 if kind == "no lane" else 1),
        ("other", 0),
    ]
    assert (await world.pages("/v1/endpoints", limit=1))[-1]["url"] == OTHER
    assert len(await world.pages("/v1/attempts")) == 1
    assert (await console_queries.get_overview(world.engine, MINUTE, 60)).backlog == 1
    assert len((await console_queries.search_accounts(world.engine, "acme", Paging())).data) == 1
    if kind != "unknown policy":
        assert refusal(await world.api.get(f"{A}/endpoints")) == SET_ASIDE

    await world.api.post(f"{A}/events", json=EVENT)
    await world.call("DELETE", "")
    await world.account()
    await world.publish()
    await world.purge()


async def test_it_can_be_moved_to_a_known_policy(world, endpoint):
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await damage(world, "unknown policy")
    await world.release()
    await world.account(policy="strict")
    assert await world.ending(delivery) == "delivered"
    assert await world.ending(await world.deliver()) == "delivered"


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_node_that_knows_the_policy_serves_it_on_time(world, endpoint, tmp_path, database):
    policies = {"newer": {"extends": "simple"}}
    async with World(tmp_path, database, clock=world.clock, policies=policies) as newer:
        await newer.account(policy="newer")
        newer.sender.script(503)
        delivery = await newer.deliver()
        await world.advance(MINUTE)
        assert (world.engine.context.set_aside.causes(), world.sender.sent) == (
            {"acme": "policy"},
            [],
        )
        await newer.settle()
        assert await world.ending(delivery) == "delivered"
        await newer.account(policy="simple")
    await world.advance(3 * SECOND)
    assert world.engine.context.set_aside.causes() == {}


async def test_notices_go_on(world, endpoint):
    await world.account("pombo:notices")
    await world.endpoint("https://h.test/notices", "pombo:notices")
    world.sender.script(503)
    await world.deliver()
    mend = await damage(world, "not JSON")
    await world.advance(MINUTE)
    [other] = await world.pages("/v1/accounts/other/endpoints")
    await world.act(other, "pause")
    assert len(world.sender.to("https://h.test/notices")) == 1
    await mend()


async def test_retention_gets_past_its_unfinished_events_and_returns_to_them(world, endpoint):
    await world.act(endpoint, "pause")
    await world.publish_many(900)
    await world.advance(SECOND)
    await world.publish_many(10, account="other")
    mend = await damage(world, "not JSON")
    await world.advance(100 * DAY)
    await world.purge()
    assert (await world.count("events"), await world.count("bodies")) == (900, 900)
    await mend()
    await world.advance(3 * SECOND)
    await world.purge()
    assert await world.count("events") == 0


@sqlite_only
async def test_a_fault_in_its_rules_keeps_its_results_and_is_logged_once(
    world, endpoint, monkeypatch
):
    def close(locked, *arguments):
        assert locked.account.id != "acme"
        real(locked, *arguments)

    real = overdue.schedule_next_wake
    world.sender.script(HOLD)
    delivery = await world.deliver()
    with monkeypatch.context() as patch:
        patch.setattr(overdue, "schedule_next_wake", close)
        await world.release()
        with capture_logs() as logs:
            for _ in range(3):
                await world.advance(20 * SECOND)
            assert await world.ending(await world.deliver(account="other"), "other") == "delivered"
        assert (events_of(logs), world.engine.context.set_aside.causes()) == ([], {"acme": "fault"})
    await world.advance(3 * SECOND)
    assert (await world.delivery(delivery))["attempt_count"] == 1


@sqlite_only
@pytest.mark.parametrize(("module", "name"), [(publishing, "publish"), (results, "finish")])
async def test_an_input_that_causes_a_fault_does_not_set_its_account_aside(
    world, endpoint, monkeypatch, module, name
):
    with monkeypatch.context() as patch:
        patch.setattr(module, name, None)
        answer = await world.api.post(f"{A}/events", json=EVENT)
    assert answer.status_code == (500 if name == "publish" else 202)
    assert await world.ending(await world.deliver()) == "delivered"


@sqlite_only
async def test_an_outbox_row_that_causes_a_fault_holds_up_only_its_account(
    world, endpoint, monkeypatch
):
    def publish(locked, publication):
        assert locked.account.id != "acme"
        return real(locked, publication)

    real = publishing.publish
    await add_to_outbox(world, "acme")
    await add_to_outbox(world, "other")
    with monkeypatch.context() as patch:
        patch.setattr(publishing, "publish", publish)
        await world.advance(MINUTE)
        assert [sent.request.url for sent in world.sender.sent] == [OTHER]
    await world.advance(3 * SECOND)
    assert len(world.sender.to(URL)) == 1
