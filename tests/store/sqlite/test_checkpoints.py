from pombo.store.sqlite.driver import SqliteStore

MIB = 2**20


async def test_the_log_is_folded_into_the_database_while_it_is_open(tmp_path):
    store = SqliteStore.open(path := tmp_path / "pombo.db")
    try:
        async with store.write() as tx:
            await tx.run_script(f"CREATE TABLE big AS SELECT zeroblob({40 * MIB})")
        await store._checkpoint
        assert path.stat().st_size > 40 * MIB
    finally:
        await store.close()
