"""A plan made while the tables are small must still be right when they are large."""

import json

import asyncpg
import pytest

from pombo.rules.times import HOUR
from pombo.store.postgres_connection import SETTINGS, Connection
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
    parameter_counts, prepare = {}, Connection._prepare

    async def noting(connection, sql):
        statement = await prepare(connection, sql)
        parameter_counts[sql] = len(statement.get_parameters())
        return statement

    async with World(tmp_path, postgres_url) as world:
        monkeypatch.setattr(Connection, "_prepare", noting)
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
        nulls = f"({', '.join(['NULL'] * count)})" if count else ""
        text = await connection.fetchval(f"EXPLAIN (FORMAT JSON) EXECUTE query_{number} {nulls}")
        reads += [
            (sql, "Index Cond" in step or "TID Cond" in step)
            for step in steps(json.loads(text)[0]["Plan"])
            if "Scan" in step["Node Type"] and step.get("Relation Name") in GROWING
        ]
    await connection.close()
    assert len(reads) >= 5
    assert [sql for sql, looks_up in reads if not looks_up] == []
