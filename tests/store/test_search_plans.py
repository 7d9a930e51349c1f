"""An indexed search does little work however long the history is, on both databases."""

import pytest

from benchmarks import filling
from pombo.domain.times import DAY, NEVER
from pombo.operations.search.scan import Filters, Scan
from pombo.store import accounts
from pombo.store.history import deliveries, search

EVENTS = 8000
PAGE = 11
# A search that read the history would pass these several times over.
MOST_ENTRIES = EVENTS // 4  # Of PostgreSQL's indexes and tables.
MOST_STEPS = EVENTS * 2  # Of SQLite's virtual machine, which takes about ten for each row.
ENTRIES = """SELECT CAST(sum(pg_stat_get_xact_tuples_returned(oid)) AS BIGINT) FROM pg_class
    WHERE relnamespace = 'pombo'::regnamespace"""


async def is_cheap(tx, is_postgres, work):
    """Give the result of the work, having checked how much of the database it read."""
    if is_postgres:
        [(before,)] = await tx.fetch(ENTRIES)
        result = await work
        [(after,)] = await tx.fetch(ENTRIES)
        assert bool(result) <= after - before < MOST_ENTRIES
        return result
    steps = []
    tx._connection.set_progress_handler(lambda: steps.append(1) or False, 1)
    result = await work
    tx._connection.set_progress_handler(None)
    assert 0 < len(steps) < MOST_STEPS
    return result


@pytest.mark.slow
async def test_indexed_filters_find_old_events_without_reading_newer_ones(
    world, database, tmp_path
):
    await world.account("busy", policy="simple")
    await world.account(policy="simple")
    busy, own = await world.endpoint(account="busy"), await world.endpoint()
    for name, environment in (("rare.a", None), ("rare.b", None), ("usual", "sandbox")):
        await world.publish(name, environment=environment, tags=["old"], idempotency_key=name)
    began = world.now + 1000
    await world.advance(DAY)
    async with filling.opened(tmp_path, database) as behind:
        for number, endpoint in enumerate((own, busy)):
            events = filling.Events(EVENTS, began + number, 10, number * EVENTS, endpoint["id"])
            # With two types every event is in the index by type, as it is after an upgrade.
            events.types, events.tagged, events.bodies = ("usual", "usual"), True, 0
            await behind.add(events)

        for _ in ("before PostgreSQL has statistics", "and after"):
            async with world.engine.store.read() as tx:
                account = await accounts.get(tx, "acme")
                for filters, count in [
                    (Filters(), PAGE),
                    (Filters(tag="old"), 3),
                    (Filters(tag="none"), 0),
                    (Filters(idempotency_key="rare.a"), 1),
                    (Filters(type="rare.a"), 1),
                    (Filters(type="rare.*"), 2),
                    (Filters(type="usual"), PAGE),
                    (Filters(type="none"), 0),
                    (Filters(environment="sandbox"), 1),
                ]:
                    scan = Scan(world.settings.retention, account, filters, (0, NEVER))
                    assert len(await is_cheap(tx, database, scan.step(tx, PAGE))) == count, filters
                    assert scan.finished == (count < PAGE)
                early = Scan(world.settings.retention, account, Filters(type="u*"), (0, began + 25))
                assert len(await is_cheap(tx, database, early.step(tx, PAGE))) == 4
                anywhere = search.with_tag_anywhere(tx, "old", (NEVER, NEVER), PAGE)
                assert len(await is_cheap(tx, database, anywhere)) == 3
                for pattern, state, until, count in [
                    ("rare.a", "delivered", NEVER, 1),
                    ("rare.*", "delivered", NEVER, 2),
                    ("u*", "delivered", NEVER, PAGE),
                    ("usual", "delivered", began + 25, 3),
                    ("usual", "failed", NEVER, 0),
                    ("usual", "cancelled", NEVER, 0),
                ]:
                    spans = [(state, 0, until), ("pending", 0, until)]
                    of_type = deliveries.newest(tx, own["id"], spans, pattern, 0, PAGE)
                    assert len(await is_cheap(tx, database, of_type)) == count, (pattern, state)
            if database:
                await behind.run("ANALYZE")
            await world.restart()  # This drops the plans that have been made.
