import asyncio
import json
import os
import re
import subprocess
import sys
from random import Random

import asyncpg
import pytest

from pombo.domain.times import DAY, MINUTE
from pombo.models import MAX_DATA_BYTES
from tests.support.outbox import REJECTS, bodies, insert, postgres_only
from tests.support.world import A, World, refusal

pytestmark = postgres_only


async def test_a_row_is_published_once_on_commit_in_any_order_and_never_on_rollback(world, connect):
    first, undone, last = [await connect("BEGIN") for _ in range(3)]
    for number, connection in enumerate([first, undone, last]):
        await insert(connection, number)
    assert await bodies(world) == []
    await last.execute("COMMIT")
    assert await bodies(world) == ["2"]
    await undone.execute("ROLLBACK")
    await first.execute("COMMIT")
    await world.restart()
    assert await bodies(world) == ["2", "0"]
    assert await world.count("outbox") == 0


async def test_the_application_can_do_nothing_but_insert(connect):
    shop = await connect()
    for sql in ("TABLE pombo.outbox", "DELETE FROM pombo.outbox", "TABLE pombo.endpoints"):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await shop.execute(sql)


async def test_text_and_json_go_byte_for_byte_and_jsonb_as_postgresql_prints_it(world, connect):
    shop, data = await connect(), '{"z": 1.10,\r\n\t"é":"\\u00e9\\u0000 🕊", "z":1e999}'
    largest = json.dumps("x" * (MAX_DATA_BYTES - 2))
    await insert(shop, data)
    await insert(shop, largest)
    sql = "INSERT INTO pombo.outbox (account, type, data) VALUES ('acme', 'a', $1::{})"
    await shop.execute(sql.format("json"), data)
    await shop.execute(sql.format("jsonb"), '{"b":1,"a":2}')
    assert await bodies(world) == [data, largest, data, '{"a": 2, "b": 1}']


async def test_the_optional_columns_mean_what_they_do_in_a_request(world, connect):
    shop = await connect("SET TimeZone = 'Asia/Kolkata'")
    given = {"environment": "sandbox", "idempotency_key": "k"}
    for _ in range(2):
        await insert(shop, '{"n":1}', occurred_at="2029-01-01 05:30:00.25", **given)
    await world.settle()
    [event] = await world.pages("/events")
    assert event | given == event and event["occurred_at"] == "2029-01-01T00:00:00.250000Z"
    assert (await world.publish(**given))["id"] == event["id"]
    assert await world.pages(REJECTS) == []


BAD_ROWS = [
    ({"account": "nobody"}, "not_found", "account"),
    ({"account": ""}, "invalid_request", "`account`"),
    ({"account": "a" * 100_000}, "invalid_request", "`account`"),
    ({"account": "pombo:notices"}, "invalid_request", "reserved"),
    ({"type": "two words"}, "invalid_request", "`type`"),
    ({"type": "t" * 257}, "invalid_request", "`type`"),
    ({"data": ""}, "invalid_request", "`data`"),
    ({"data": "{'python': 1}"}, "invalid_request", "`data`"),
    ({"data": "NaN"}, "invalid_request", "`data`"),
    ({"data": '1,"id":2'}, "invalid_request", "`data`"),
    ({"data": "\ufeff{}"}, "invalid_request", "`data`"),
    ({"data": '"\\ud800"'}, "invalid_request", "`data`"),
    ({"data": "[" * 100_000 + "]" * 100_000}, "invalid_request", "`data`"),
    ({"data": json.dumps("x" * MAX_DATA_BYTES)}, "too_large", "`data`"),
    ({"environment": "moon"}, "invalid_request", "`environment`"),
    ({"occurred_at": "infinity"}, "invalid_request", "`occurred_at`"),
    ({"occurred_at": "0044-03-15 BC"}, "invalid_request", "`occurred_at`"),
    ({"occurred_at": "10000-01-01"}, "invalid_request", "`occurred_at`"),
    ({"idempotency_key": ""}, "invalid_request", "`idempotency_key`"),
    ({"idempotency_key": "k" * 257}, "invalid_request", "`idempotency_key`"),
    ({"idempotency_key": "used"}, "idempotency_conflict", "`idempotency_key`"),
    ({"type": "typed", "data": '{"\\u0000": 1}'}, "schema_mismatch", "`data.?`"),
]


async def test_every_bad_row_is_set_aside_with_its_reason_and_blocks_nothing(world, connect):
    schema = {"additionalProperties": {"type": "string"}}
    await world.call("PUT", "/v1/event-types/typed", {"schema": schema, "enforce": True})
    shop = await connect()
    await insert(shop, 1, idempotency_key="used")
    await world.settle()
    for row, *_ in BAD_ROWS:
        await insert(shop, **row)
        await world.settle()
    for row, *_ in [*BAD_ROWS, ({"data": 2},)]:
        await insert(shop, **row)
    assert await bodies(world) == ["1", "2"]

    rejects = (await world.pages(REJECTS, limit=10))[::-1]
    assert len(rejects) == 2 * len(BAD_ROWS)
    for reject, (_, code, words) in zip(rejects, BAD_ROWS, strict=False):
        assert reject["code"] == code and words in reject["detail"], reject["detail"]
    assert f"pombo_outbox_rejects {len(rejects)}.0" in (await world.api.get("/metrics")).text
    await world.call("DELETE", path := f"{REJECTS}/{rejects[0]['id']}")
    assert refusal(await world.api.delete(path)) == (404, "not_found")


async def test_retention_erases_a_rejects_data_and_later_the_rest(world, connect):
    await insert(await connect(), "private")
    await world.settle()
    assert [each["data"] for each in await world.pages(REJECTS)] == ["private"]
    await world.advance(7 * DAY + MINUTE)
    assert [each["data"] for each in await world.pages(REJECTS)] == [None]
    await world.purge()
    assert await world.sql("SELECT data FROM outbox_rejects") == [(None,)]
    await world.advance(23 * DAY)
    assert await world.pages(REJECTS) == []
    await world.purge()
    assert await world.count("outbox_rejects") == 0


@pytest.mark.parametrize("id_used_again", [False, True])
async def test_deleting_an_account_takes_its_rows_even_from_an_open_transaction(
    world, connect, id_used_again
):
    shop, slow = await connect(), await connect("BEGIN")
    await insert(shop, "rejected")
    await world.settle()
    await insert(slow, '"uncommitted"')
    await insert(shop, '"waiting"')
    await world.call("DELETE", A)
    if id_used_again:
        await world.account(envelope="none")
        await world.endpoint()
        await insert(shop, '"new"')
    await slow.execute("COMMIT")
    assert await bodies(world) == ['"new"'] * id_used_again
    assert [await world.count(table) for table in ("outbox", "outbox_rejects")] == [0, 0]
    await world.advance(31 * DAY)
    await world.purge()
    assert await world.count("outbox_fences") == 0


async def test_the_rows_of_a_locked_account_wait_and_others_pass(world, connect):
    await world.account("other", envelope="none")
    await world.endpoint(account="other")
    shop = await connect()
    async with world.engine.locked("acme"):
        await insert(shop, 1)
        await insert(shop, 2, account="other")
        assert await bodies(world) == ["2"]
    assert await bodies(world) == ["2", "1"]


async def test_several_nodes_publish_each_committed_row_once(world, connect, tmp_path, database):
    committed = []

    async def write(writer):
        shop, random = await connect(), Random(writer)
        for number in range(writer * 100, writer * 100 + 40):
            await shop.execute("BEGIN")
            await insert(shop, number)
            commits = random.random() < 0.8
            await shop.execute("COMMIT" if commits else "ROLLBACK")
            committed.extend([str(number)] * commits)

    async def drain(node):
        while not writing.done():
            await node.settle()

    async with World(tmp_path, database) as other:
        writing = asyncio.gather(*map(write, range(5)))
        await asyncio.gather(writing, drain(world), drain(other))
        assert sorted(await bodies(world) + await bodies(other)) == sorted(committed)


DJANGO = """
import os, urllib.parse, django.conf
url = urllib.parse.urlsplit(os.environ["DATABASE_URL"])
place = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
engine = "django.db.backends.postgresql"
django.conf.settings.configure(DATABASES={"default": {"ENGINE": engine, **place}})
django.setup()
"""


@pytest.mark.parametrize("library", ["psycopg", "SQLAlchemy", "Django"])
async def test_the_manuals_recipe_publishes_with_the_transaction(world, shop_url, manual, library):
    recipe = re.search(f"### {library}\n.*?```python\n(.*?)```", manual, re.S)[1]

    def run(code):
        script = DJANGO * (library == "Django") + code
        environment = os.environ | {"DATABASE_URL": shop_url}
        return subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True
        )

    assert "InterruptedError" in run(recipe + "    raise InterruptedError").stderr
    assert await bodies(world) == []
    assert run(recipe).stderr == ""
    assert await bodies(world) == ['{"order": 42}']


async def test_the_manuals_insert_publishes(world, connect, manual):
    await connect(re.search("(?s)```sql\n(BEGIN.*?)```", manual)[1])
    assert await bodies(world) == ['{"order": 42}']
