"""`pombo db rekey` beside running nodes, and `pombo db migrate`."""

import re

import pytest

from pombo.domain.times import MINUTE
from pombo.store import StoreError, vault
from pombo.store.admin import rekeying
from tests.cli.test_db import NEW_KEY, db, fill
from tests.support.world import SECRET_KEY, World

BOTH = {"secret_key": NEW_KEY, "old_secret_key": SECRET_KEY}


@pytest.fixture
async def filled(tmp_path, database):
    """Where to find a database that has three endpoints under the old key."""
    async with World(tmp_path, database) as world:
        await fill(world)
        await world.endpoint(), await world.endpoint()
    return {"data_dir": str(tmp_path), "database": database}


async def add_endpoint(world):
    world.engine.context.random.seed(1)  # Every world would otherwise draw the same ids.
    await world.endpoint()


async def test_until_the_rekey_a_node_with_both_keys_encrypts_with_the_old(filled):
    async with World(**filled, **BOTH) as world:
        await add_endpoint(world)
    assert await db("check", **filled, secret_key=SECRET_KEY) == (0, "No problems found.\n")


async def test_a_node_with_both_keys_serves_through_the_change(filled, monkeypatch):
    monkeypatch.setattr(vault, "_BATCH", 2)
    async with World(**filled, **BOTH) as world:
        code, output = await db("rekey", **filled, **BOTH)
        assert (code, "again: 3." in output) == (0, True)
        assert (await world.api.get("/readyz")).status_code == 200
        await add_endpoint(world)
        await world.advance(2 * MINUTE)
        assert len(world.sender.sent) == 1
    assert await db("check", **filled, secret_key=NEW_KEY) == (0, "No problems found.\n")
    assert "not the one" in (await db("check", **filled, secret_key=SECRET_KEY))[1]


async def test_a_change_that_stopped_half_way_needs_both_keys_until_it_is_finished(
    filled, monkeypatch
):
    async def once(*arguments):
        patch.setattr(rekeying, "_reseal", fail)
        return await reseal(*arguments)

    async def fail(*_):
        raise OSError("interrupted")

    reseal = rekeying._reseal
    with monkeypatch.context() as patch:
        patch.setattr(vault, "_BATCH", 2)
        patch.setattr(rekeying, "_reseal", once)
        assert (await db("rekey", **filled, **BOTH))[0] == 1
    for key in (SECRET_KEY, NEW_KEY):
        with pytest.raises(StoreError, match="not finished"):
            await World(**filled, secret_key=key).open()
    third = {"secret_key": "t" * 32, "old_secret_key": NEW_KEY}
    assert "not finished" in (await db("rekey", **filled, **third))[1]
    assert await db("check", **filled, **BOTH) == (0, "No problems found.\n")
    assert "again: 1." in (await db("rekey", **filled, **BOTH))[1]
    assert await db("check", **filled, secret_key=NEW_KEY) == (0, "No problems found.\n")


async def test_two_different_new_keys_are_refused(filled):
    code, output = await db("rekey", **filled, **BOTH, new_secret_key="t" * 32)
    assert (code, "both set" in output) == (1, True)
    assert await db("check", **filled, secret_key=SECRET_KEY) == (0, "No problems found.\n")


async def test_a_damaged_endpoint_stops_the_change_before_it_begins(filled):
    async with World(**filled) as world, world.engine.store.write() as tx:
        await tx.fetch("UPDATE endpoints SET credentials = $1 WHERE key = 3", b"x" * 40)
    assert "is damaged" in (await db("rekey", **filled, **BOTH))[1]
    assert "not the one" in (await db("check", **filled, secret_key=NEW_KEY))[1]


async def test_a_node_whose_two_keys_are_both_replaced_says_so_and_writes_nothing(filled):
    async with World(**filled, secret_key=SECRET_KEY, old_secret_key="e" * 32) as world:
        assert (await db("rekey", **filled, **BOTH))[0] == 0
        new = {"url": "https://h.test/new"}
        for answer in [
            await world.api.get("/readyz"),
            await world.api.post("/v1/accounts/acme/endpoints", json=new),
        ]:
            assert (answer.status_code, "secret key" in answer.text) == (503, True)


async def test_migrate_prepares_sqlite_and_checks_the_key_if_it_has_one(tmp_path):
    for _ in range(2):
        assert "up to date" in (await db("migrate", "--data-dir", tmp_path))[1]
    assert (await db("check", "--data-dir", tmp_path))[0] == 0
    assert "not the one" in (await db("migrate", "--data-dir", tmp_path, secret_key=NEW_KEY))[1]


async def test_after_migrate_a_role_that_may_create_nothing_serves(
    postgres, postgres_url, tmp_path, pytestconfig
):
    postgres.sql("DROP ROLE IF EXISTS hooks_node; CREATE ROLE hooks_node LOGIN")
    url = postgres_url.replace("pombo@", "hooks_node@")
    with pytest.raises(StoreError, match="pombo db migrate"):
        await World(tmp_path, url).open()
    assert (await db("migrate", database=postgres_url))[0] == 0
    manual = (pytestconfig.rootpath / "docs/deployment.md").read_text()
    postgres.sql(re.search(r"(?s)```sql\n(GRANT .*?)```", manual)[1], postgres_url)
    async with World(tmp_path, url) as world:
        _, waiting = await fill(world)
        await world.advance(2 * MINUTE)
        assert await world.ending(waiting) == "delivered"
        await world.call("DELETE", "/v1/accounts/acme")
        await world.purge()
