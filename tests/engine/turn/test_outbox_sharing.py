"""Accounts share the outbox, and no account's rows hold up another's."""

import pytest

from pombo.engine.turn.draining import Drain
from pombo.engine.turn.inbox import TURN_BYTES, TURN_EVENTS
from pombo.store import accounts
from tests.support.outbox import insert, postgres_only

pytestmark = postgres_only

_READ_SO_FAR = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relname IN ('outbox', 'outbox_pkey', 'outbox_queues')"""


@pytest.fixture
async def shop(connect):
    return await connect()


async def flood(shop, account, count):
    """Each row's data is its place in the flood."""
    sql = """INSERT INTO pombo.outbox (account, type, data)
        SELECT $1, 'a', n FROM generate_series(1, $2) n"""
    await shop.execute(sql, account, count)


async def drain_once(world, max_rows=TURN_EVENTS, max_bytes=TURN_BYTES):
    """Do one turn's work on the outbox. Gives how many rows and index entries of it were read."""
    async with world.engine.context.open() as unit:
        [(before,)] = await unit.tx.fetch(_READ_SO_FAR)
        wanted = await (drain := Drain()).claim(unit, max_rows, max_bytes)
        rows = await accounts.lock_free(unit.tx, list(wanted))
        await unit.load_accounts(await accounts.read_locked(unit.tx, rows))
        await drain.publish(unit, wanted - unit.locked_accounts.keys(), admits=lambda *_: True)
        [(after,)] = await unit.tx.fetch(_READ_SO_FAR)
    return after - before


async def published(world, account):
    sql = """SELECT body FROM accounts JOIN events ON account = key
        JOIN bodies ON event_id = events.id
        WHERE accounts.id = $1 ORDER BY events.created_at"""
    return [body.decode() for (body,) in await world.sql(sql, account)]


async def create(world, *names):
    for name in names:
        await world.account(name, envelope="none")


async def test_a_row_behind_a_flood_goes_in_the_first_turn_and_the_turn_is_full(world, shop):
    await create(world, "flood", "quiet")
    await flood(shop, "flood", 10_000)
    await insert(shop, account="quiet")
    await drain_once(world)
    assert await published(world, "quiet") == ["{}"]
    await drain_once(world)
    assert await published(world, "flood") == [str(n) for n in range(1, 2 * TURN_EVENTS)]


async def test_floods_get_equal_shares_each_in_its_own_order(world, shop):
    await create(world, *"abc")
    for name in "abc":
        await flood(shop, name, 100)
    for _ in range(2):
        await drain_once(world, max_rows=12)
    assert [await published(world, name) for name in "abc"] == [list("12345678")] * 3


@pytest.mark.parametrize("limit", [{"max_rows": 2}, {"max_bytes": 6}], ids=str)
async def test_accounts_take_turns_when_one_turn_cannot_reach_them_all(world, shop, limit):
    await create(world, *"abcde")
    for name in "abcde":
        await flood(shop, name, 9)  # Each row is three bytes.
    for _ in range(5):
        await drain_once(world, **limit)
    assert [await published(world, name) for name in "abcde"] == [["1", "2"]] * 5


async def test_a_locked_accounts_flood_waits_whole_and_takes_no_share(world, shop):
    await create(world, "locked", "other")
    async with world.engine.locked("locked"):
        await flood(shop, "locked", 300)
        await flood(shop, "other", TURN_EVENTS)
        await world.engine.loop.step(scan_due=True)
        assert len(await published(world, "other")) == TURN_EVENTS
        assert await world.count("outbox") == 300
    await world.settle()
    assert await published(world, "locked") == [str(n) for n in range(1, 301)]


async def test_more_locked_accounts_than_a_turn_takes_are_passed_over(world, shop):
    await create(world, *"abc")
    async with world.engine.locked("a"), world.engine.locked("b"):
        for name in "abc":
            await insert(shop, account=name)
        for _ in range(2):
            await drain_once(world, max_rows=2)
        assert await published(world, "c") == ["{}"]


@pytest.mark.parametrize("analyzed", ["never", "empty", "flooded"])
async def test_a_turn_reads_no_more_behind_a_long_backlog(
    world, shop, postgres, database, analyzed
):
    await create(world, "flood", "quiet")
    if analyzed == "empty":
        postgres.sql("VACUUM ANALYZE", database)
    await flood(shop, "flood", 20_000)
    if analyzed == "flooded":
        postgres.sql("VACUUM ANALYZE", database)
    await insert(shop, account="quiet")
    assert 20 <= await drain_once(world, max_rows=20) < 100
    assert await world.count("events") == 20


async def test_oversized_text_in_any_column_counts_towards_a_turns_bytes(world, shop):
    for column in ("data", "type", "environment", "idempotency_key"):
        await insert(shop, **{column: "x" * 2_000_000})
    for left in (3, 2, 1, 0):
        await drain_once(world, max_bytes=1_500_000)
        assert await world.count("outbox") == left
