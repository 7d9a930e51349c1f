"""Opening a database: new, older, newer, damaged or in use."""

import pytest

from pombo.store import StoreError, Unavailable, migrate
from tests.support.world import World, sqlite_only

NEXT = "CREATE TABLE later (id $id PRIMARY KEY); ALTER TABLE accounts ADD COLUMN later TEXT;"


def add_migration(monkeypatch, script):
    scripts = [*migrate.migrations(), script]
    monkeypatch.setattr(migrate, "migrations", lambda: scripts)


async def version(world):
    [(text,)] = await world.sql("SELECT value FROM facts WHERE name = 'version'")
    return int(text)


async def test_an_older_database_gets_each_missing_migration_once(world, monkeypatch):
    await world.account(name="Acme")
    before = await version(world)
    assert before == len(migrate.migrations())
    add_migration(monkeypatch, NEXT)
    for _ in range(2):
        await world.restart()
        assert (await version(world), await world.count("later")) == (before + 1, 0)
    assert (await world.get())["name"] == "Acme"


async def test_a_migration_that_fails_leaves_nothing_behind(world, monkeypatch):
    await world.crash()
    with monkeypatch.context() as patch:
        add_migration(patch, f"{NEXT} DROP TABLE absent;")
        with pytest.raises(Exception, match="absent"):
            await world.open()
    add_migration(monkeypatch, NEXT)
    await world.open()
    assert await world.count("later") == 0


async def test_a_database_newer_than_the_program_is_refused(world, monkeypatch):
    with monkeypatch.context() as patch:
        add_migration(patch, NEXT)
        await world.restart()
    await world.crash()
    with pytest.raises(StoreError, match="newer Pombo"):
        await world.open()
    add_migration(monkeypatch, NEXT)
    await world.open()


@sqlite_only
async def test_a_second_process_on_one_file_is_refused(world, tmp_path):
    with pytest.raises(StoreError, match="in use"):
        await World(tmp_path).open()
    await world.account()


async def test_a_file_that_is_no_database_is_refused_and_left_as_it_was(tmp_path):
    (path := tmp_path / "pombo.db").write_text("notes\n" * 1000)
    with pytest.raises(StoreError, match=r"pombo\.db"):
        await World(tmp_path).open()
    assert path.read_text() == "notes\n" * 1000


async def test_a_running_node_writes_nothing_to_a_newer_format(tmp_path, database):
    async with World(tmp_path, database) as world:
        async with world.engine.store.write() as tx:
            await migrate.set_fact(tx, "version", "999")
        with pytest.raises(Unavailable, match="newer Pombo"):
            async with world.engine.store.write():
                pass


async def test_a_start_that_is_refused_migrates_nothing(world, monkeypatch):
    await world.crash()
    with monkeypatch.context() as patch:
        add_migration(patch, NEXT)
        with pytest.raises(StoreError, match="secret key"):
            await world.open(secret_key="not-the-secret-key-of-the-tests-0123456789")
    await world.open()
