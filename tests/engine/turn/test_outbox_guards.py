"""What the application's role cannot do, and rows that must not fail a turn."""

import json
from random import Random
from string import Template

import asyncpg
import pytest
from msgspec import Raw

from pombo.engine.turn import intake
from pombo.engine.turn.budget import Budget
from pombo.models import NOTICES_ACCOUNT, NewEvent
from pombo.rules import notices
from pombo.store import migrate
from tests.support.outbox import REJECTS, bodies, insert, postgres_only
from tests.support.world import World


@postgres_only
@pytest.mark.parametrize("same_data", [True, False])
@pytest.mark.parametrize("outbox_first", [True, False])
async def test_one_key_in_a_request_and_a_row_of_one_turn_makes_one_event(
    world, connect, monkeypatch, same_data, outbox_first
):
    engine = world.engine
    monkeypatch.setattr(engine.loop.pace, "budget", lambda: Budget(outbox_first=outbox_first))
    await insert(await connect(), 1 if same_data else 2, idempotency_key="k")
    new = NewEvent("order.paid", Raw(b"1"), idempotency_key="k")
    answer = engine.inbox.publish(intake.check(engine.context, "acme", new))
    await engine.loop.step(scan_due=True)
    assert await world.count("outbox") == 0  # A turn that failed would have left the row.
    assert await bodies(world) == ["2" if outbox_first and not same_data else "1"]
    codes = [reject["code"] for reject in await world.pages(REJECTS)]
    if same_data:
        assert (answer.result().is_new, codes) == (not outbox_first, [])
    elif outbox_first:
        assert (answer.result().code, codes) == ("idempotency_conflict", [])
    else:
        assert (answer.result().is_new, codes) == (True, ["idempotency_conflict"])


@postgres_only
async def test_a_forged_notice_is_set_aside_and_a_real_one_is_sent(world, connect):
    await world.account(NOTICES_ACCOUNT)
    await world.endpoint(account=NOTICES_ACCOUNT)
    shop = await connect()
    for kind in notices.TYPES:
        await insert(shop, account=NOTICES_ACCOUNT, type=kind)
    await world.act(await world.endpoint(), "pause")
    [sent] = await bodies(world)
    assert json.loads(sent)["data"]["account"]["id"] == "acme"
    rejects = await world.pages(REJECTS)
    assert ["reserved" in reject["detail"] for reject in rejects] == [True] * len(notices.TYPES)


@postgres_only
async def test_the_role_can_neither_write_a_notice_nor_choose_an_id(connect):
    shop = await connect()
    for sql in (
        "INSERT INTO pombo.notices (type, data) VALUES ('endpoint.paused', '{}')",
        "INSERT INTO pombo.outbox (id, account, type, data) VALUES (1, 'acme', 'a', '{}')",
        "SELECT setval('pombo.outbox_id_seq', 1)",
        "LOCK pombo.outbox",
    ):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await shop.execute(f"BEGIN; {sql}")
        await shop.execute("ROLLBACK")


@postgres_only
async def test_a_role_that_may_choose_ids_stops_nothing(world, connect, postgres, database):
    postgres.sql("GRANT INSERT ON pombo.outbox TO shop", database)
    sql = "INSERT INTO pombo.outbox (id, account, type, data) VALUES ($1, 'acme', 'a', $2)"
    shop, uncommitted = await connect(), await connect("BEGIN")
    await uncommitted.executemany(sql, [(row_id, "0") for row_id in range(1, 5)])
    await shop.executemany(sql, [(2**63 - 1, "3"), (0, "2"), (-(2**63), "1")])
    assert await bodies(world) == ["1", "2", "3"]
    await world.account("other")
    await world.call("DELETE", "/v1/accounts/other")


@postgres_only
async def test_an_account_too_long_for_an_index_is_inserted_and_set_aside(world, connect):
    random = Random(0)  # Random text, which PostgreSQL cannot compress.
    account = "".join(chr(random.randrange(0x10000, 0x110000)) for _ in range(20_000))
    await insert(await connect(), account=account)
    await world.settle()
    assert [reject["account"] for reject in await world.pages(REJECTS)] == [account[:257]]


@postgres_only
async def test_a_row_whose_check_fails_unexpectedly_is_set_aside(world, connect, monkeypatch):
    check_entry = intake.check_entry

    def failing_for_one(context, entry):
        if entry.data == "1":
            raise ZeroDivisionError
        return check_entry(context, entry)

    monkeypatch.setattr(intake, "check_entry", failing_for_one)
    shop = await connect()
    for number in range(3):
        await insert(shop, number)
    assert await bodies(world) == ["0", "2"]
    [reject] = await world.pages(REJECTS)
    assert (reject["code"], reject["data"]) == ("internal_error", "1")


async def test_an_upgrade_moves_the_notices_that_were_waiting(tmp_path, database):
    scripts = migrate.migrations()
    [moving] = [script for script in scripts if "CREATE TABLE notices" in script]
    kinds = sorted({*notices.TYPES} - {"endpoint.certificate_expiring"})  # Those of 0.1.0.
    rows = [(NOTICES_ACCOUNT, kind, "{}", None) for kind in kinds]
    rows += [(NOTICES_ACCOUNT, "other.type", "{}", None), (NOTICES_ACCOUNT, kinds[0], "{}", "key")]
    rows += [(NOTICES_ACCOUNT, kinds[0], "not JSON", None), ("acme", kinds[0], "{}", None)]
    async with World(tmp_path, database) as world:
        for account in (NOTICES_ACCOUNT, "acme"):
            await world.account(account)
        store = world.engine.store
        async with store.migrating() as tx:
            await tx.run_script("DROP TABLE notices; DROP INDEX outbox_queues")
            sql = "INSERT INTO outbox (account, type, data, idempotency_key) VALUES ($1,$2,$3,$4)"
            await tx.execute_each(sql, rows)
            await tx.run_script(Template(moving).substitute(store.column_types))
        await world.settle()
        told = await world.pages(f"/v1/accounts/{NOTICES_ACCOUNT}/events")
        assert [event["type"] for event in told[::-1]] == kinds
        assert len(await world.pages("/events")) == 1
        assert await world.count("outbox_rejects") == 3
