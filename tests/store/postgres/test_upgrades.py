"""A node whose database is migrated, or given another key, while it runs."""

import asyncio

import asyncpg
import pytest

from pombo.store import Unavailable, migrate
from pombo.store.admin import rekeying
from pombo.store.postgres.driver import PostgresStore
from pombo.store.vault import Vault
from tests.support.nodes import Nodes, eventually
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import require
from tests.support.world import SECRET_KEY

NEW_KEY = "another-secret-key-of-the-tests-0123456789"
WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


@pytest.fixture(params=["direct", "pgbouncer"])
def url(request, postgres, postgres_url):
    if request.param == "direct":
        yield postgres_url
    else:
        require("pgbouncer")
        with pgbouncer(postgres) as port:
            yield postgres_url.replace(f":{postgres.port}/", f":{port}/")


async def upgrade(store, monkeypatch):
    scripts = [*migrate.migrations(), "ALTER TABLE accounts ADD COLUMN later TEXT"]
    monkeypatch.setattr(migrate, "migrations", lambda: scripts)
    await migrate.migrate(store)


async def rekey(store, _):
    await rekeying.rekey(store, Vault(NEW_KEY, SECRET_KEY))


@pytest.mark.parametrize(("change", "cause"), [(upgrade, "newer Pombo"), (rekey, "secret key")])
async def test_a_node_left_running_stops_and_says_why(
    store, url, application, monkeypatch, change, cause
):
    async with Nodes(url) as nodes:
        node = await nodes.start()
        await node.customer()
        await change(store, monkeypatch)
        for answer in [
            await node.api.get("/readyz"),
            await node.offer(),
            await node.api.put("/v1/accounts/other", json={}),
            await node.api.get("/v1/accounts/acme/endpoints"),
        ]:
            assert answer.status_code == 503
            assert cause in answer.json()["detail"]
        assert (await node.api.get("/healthz")).status_code == 200
    assert await application.fetchval("SELECT count(*) FROM pombo.events") == 0


async def test_a_migration_waits_for_writes_under_way_and_refuses_later_ones(
    store, url, application, monkeypatch
):
    older = await PostgresStore.open(url)
    await migrate.require_current(older)
    async with older.write() as tx:
        upgrading = asyncio.create_task(upgrade(store, monkeypatch))
        await eventually(lambda: application.fetchval(WAITING))
        with pytest.raises(Unavailable, match="being upgraded"):
            async with older.write():
                pass
        await migrate.set_fact(tx, "before", "the migration")
    await upgrading
    for begin in (older.write, older.migrating):
        with pytest.raises(Unavailable, match="newer Pombo"):
            async with begin():
                pass
    await older.close()


async def test_a_turn_or_a_glance_never_keeps_a_migration_waiting_for_its_tables(store, url):
    older = await PostgresStore.open(url)
    await migrate.require_current(older)
    async with store.migrating() as migration:
        await migration.lock_out_nodes()
        await migration.run_script("LOCK TABLE outbox")
        both = "SELECT (SELECT 1 FROM accounts), (SELECT 1 FROM outbox)"
        with pytest.raises(Unavailable, match="being upgraded"):
            async with older.write(urgent=True) as tx:
                await tx.fetch(both)
        with pytest.raises(Unavailable, match="lock timeout"):
            await older.glance(both)
    await older.close()


async def test_a_turn_that_reads_nothing_still_commits_only_after_the_checks(store):
    await migrate.require_current(store)
    store.pinned["version"] = "0"
    with pytest.raises(Unavailable, match="newer Pombo"):
        async with store.write(urgent=True) as tx:
            await tx.execute_each("INSERT INTO facts VALUES ($1, '')", [("late",)])
    assert await store.glance("SELECT 1 FROM facts WHERE name = 'late'") == []


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE accounts SET ledger = '{}'",
        "UPDATE endpoints SET credentials = NULL",
        "INSERT INTO facts VALUES ('policies', '')",
        "DELETE FROM events",
        "DELETE FROM api_keys",
        "DELETE FROM passes",
    ],
)
async def test_the_database_refuses_the_writes_of_the_first_version(store, application, write):
    """Version 0.1.0 begins a write like this, and takes this error for an outage."""
    await application.execute(
        """BEGIN; SET LOCAL search_path = pombo;
        SELECT set_config('application_name', 'pombo write 1894017600000000', true)"""
    )
    with pytest.raises(asyncpg.ReadOnlySQLTransactionError, match="newer Pombo"):
        await application.execute(write)
