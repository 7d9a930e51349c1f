"""A plan must be right whatever the tables held when it was made."""

import json

import asyncpg
import pytest

from pombo.domain.times import HOUR
from pombo.store.history import events, purging
from pombo.store.postgres.connection import SETTINGS
from pombo.store.postgres.pipeline import Pipeline
from tests.support.world import URL, World

GROWING = {"endpoints", "events", "bodies", "deliveries", "attempts"}


def steps(plan):
    yield plan
    for child in plan.get("Plans", ()):
        yield from steps(child)


@pytest.mark.parametrize("statistics", ["SELECT 'none yet'", "VACUUM ANALYZE"])
async def test_a_turn_looks_rows_up_and_scans_no_table(
    tmp_path, postgres_url, monkeypatch, statistics
):
    parameter_counts, add = {}, Pipeline.add

    def noting(pipeline, sql, parameters=((),), **options):
        if parameters and parameters[0]:
            parameter_counts[sql] = len(parameters[0])
        return add(pipeline, sql, parameters, **options)

    async with World(tmp_path, postgres_url) as world:
        monkeypatch.setattr(Pipeline, "add", noting)
        await world.account(policy="simple")
        await world.endpoint()
        await world.endpoint(URL + "/ordered", ordered=True)
        world.sender.script(503, 503)
        await world.publish(idempotency_key="first")
        await world.publish()
        await world.advance(HOUR)

    connection = await asyncpg.connect(postgres_url, server_settings=SETTINGS)
    await connection.execute(statistics)
    reads = []
    for number, (sql, count) in enumerate(parameter_counts.items()):
        await connection.execute(f"PREPARE query_{number} AS {sql}")
        nulls = f"({', '.join(['NULL'] * count)})"
        text = await connection.fetchval(f"EXPLAIN (FORMAT JSON) EXECUTE query_{number} {nulls}")
        reads += [
            (sql, "Index Cond" in step or "TID Cond" in step)
            for step in steps(json.loads(text)[0]["Plan"])
            if "Scan" in step["Node Type"] and step.get("Relation Name") in GROWING
        ]
    await connection.close()
    assert len(reads) >= 5
    assert [sql for sql, looks_up in reads if not looks_up] == []


async def test_an_accounts_events_are_found_without_reading_any_others(store):
    busy, deleted = 1, 2
    async with store.write() as tx:
        await tx.run_script(f"""
            INSERT INTO accounts (key, policy, envelope, created_at) VALUES ({deleted}, '', '', 0);
            INSERT INTO events SELECT 'evt_' || n, {busy}, '', '', '', n, n
                FROM generate_series(1, 20000) n;
            ANALYZE""")

    async def entries_read(tx):
        sql = """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
            WHERE indrelid = 'events'::regclass"""
        return (await tx.fetch(sql))[0][0]

    async with store.write() as tx:
        before = await entries_read(tx)
        page = await events.page(tx, busy, 10_000, 10_003, 50)
        assert [event.created_at for event in page] == [10_002, 10_001, 10_000]
        assert await events.page(tx, deleted, 0, 20_000, 50) == []
        assert await purging.delete_from_deleted_account(tx, 400, 1024)
        assert 3 <= await entries_read(tx) - before < 20
