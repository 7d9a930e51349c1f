import asyncio
import socket
import time
from contextlib import asynccontextmanager
from urllib.parse import quote

import psycopg
import pytest

from pombo.store import StoreError, Unavailable
from pombo.store.migrate import get_fact, migrate, set_fact
from pombo.store.postgres.driver import PostgresStore
from pombo.store.postgres.urls import locate
from tests.support.postgres import free_port

PASSWORD = "hunter2@/?#:% é"


@asynccontextmanager
async def opened(url):
    store = await PostgresStore.open(url)
    try:
        await migrate(store)
        yield store
    finally:
        await store.close()


@pytest.mark.parametrize(
    "form",
    [
        "postgres://pombo@127.0.0.1:{port}/{name}",
        "postgresql://pombo@127.0.0.1:{port}/{name}?sslmode=disable&connect_timeout=10",
        "postgresql://pombo@127.0.0.1:{port}/{name}?channel_binding=prefer&keepalives=1",
        "postgresql://pombo@127.0.0.1:{port}/{name}?application_name=mine&options=-c%20jit%3Don",
        "postgresql://pombo@127.0.0.1:{closed},127.0.0.1:{port}/{name}?target_session_attrs=any",
        "postgresql://pombo@127.0.0.1:{hung},127.0.0.1:{port}/{name}?connect_timeout=1",
        "postgresql:///{name}?host=127.0.0.1,127.0.0.1&port={closed},{port}&user=pombo",
    ],
)
async def test_ordinary_urls_connect(postgres, postgres_url, form):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        ports = {"port": postgres.port, "closed": free_port(), "hung": hung.getsockname()[1]}
        url = form.format(name=postgres_url.rpartition("/")[2], **ports)
        async with opened(url) as store, store.read() as tx:
            assert abs(tx.now / 1e6 - time.time()) < 60


async def test_a_role_with_a_password_needs_only_its_schema(own_postgres):
    own_postgres.sql(f"CREATE ROLE hooks LOGIN PASSWORD '{PASSWORD}'")
    rules = "host all hooks 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
    (own_postgres.data / "pg_hba.conf").write_text(rules)
    own_postgres.stop()
    own_postgres.start()

    def url(password, query=""):
        return own_postgres.url().replace("pombo@", f"hooks:{quote(password, '')}@") + query

    for bad, why in [
        (url(PASSWORD + "x"), "password authentication failed"),
        (url(PASSWORD, "?sslmode=require"), "SSL"),
        (url(PASSWORD), "must own the schema"),
    ]:
        with pytest.raises(StoreError, match=why) as refused:
            async with opened(bad):
                pass
        assert "hunter2" not in str(refused.value)
    own_postgres.sql("CREATE SCHEMA pombo AUTHORIZATION hooks")
    async with opened(url(PASSWORD)) as store:
        assert store.name == f"postgresql://127.0.0.1:{own_postgres.port}/postgres"


@pytest.mark.parametrize("password", ["hunter2/x", "hunter2?x", "12/hunter2", "1?x"])
def test_an_unescaped_password_is_refused_without_being_shown(password):
    with pytest.raises(StoreError, match="%2F") as refused:
        locate(f"postgresql://me:{password}@db.test/app")
    assert "hunter2" not in str(refused.value)


def test_an_at_sign_in_a_password_and_ipv6_hosts_are_understood():
    location = locate("postgresql://me:a@b#@[2001:db8::1]:5433,[2001:db8::2]/app")
    assert [(each["password"], each["host"], each.get("port")) for each in location.hosts] == [
        ("a@b#", "2001:db8::1", "5433"),
        ("a@b#", "2001:db8::2", None),
    ]


async def test_a_database_that_is_not_utf8_is_refused(postgres):
    with pytest.raises(StoreError, match="LATIN1"):
        await PostgresStore.open(postgres.create_database("ENCODING 'LATIN1' TEMPLATE template0"))


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
async def test_a_default_cannot_weaken_commits_or_change_dates(postgres_url, default, used):
    url = f"{postgres_url}?synchronous_commit={default}&DateStyle=German&TimeZone=Asia/Tokyo"
    async with opened(url) as store, store.write() as tx:
        [row] = await tx.fetch(
            "SELECT current_setting('synchronous_commit'), to_timestamp(0)::text"
        )
    assert tuple(row) == (used, "1970-01-01 00:00:00+00")


async def test_a_direct_connection_prepares_a_statement_once(store):
    async with store.read() as tx:
        for number in range(3):
            await tx.fetch("SELECT $1::int", number)
        sql = "SELECT generic_plans FROM pg_prepared_statements WHERE statement = $1"
        assert [uses for (uses,) in await tx.fetch(sql, "SELECT $1::int")] == [3]


async def test_a_large_body_is_compressed_with_lz4(store):
    async with store.write() as tx:
        await tx.fetch("INSERT INTO bodies VALUES ('evt_1', 0, $1)", b'{"n":1},' * 10_000)
        [(method,)] = await tx.fetch("SELECT pg_column_compression(body) FROM bodies")
    assert method == "lz4"


async def test_a_read_sees_one_moment_and_cannot_write(store):
    with pytest.raises(Unavailable, match="read-only"):
        async with store.read() as reader:
            async with store.write() as tx:
                await set_fact(tx, "new", "1")
            assert await get_fact(reader, "new") is None
            await set_fact(reader, "new", "2")


async def test_a_deadlock_is_an_outage_for_one_of_the_two(store):
    both_hold_one = asyncio.Barrier(2)

    async def set_both(first, second):
        async with store.write() as tx:
            await set_fact(tx, first, "")
            await both_hold_one.wait()
            await set_fact(tx, second, "")

    ends = await asyncio.gather(set_both("a", "b"), set_both("b", "a"), return_exceptions=True)
    assert {type(end) for end in ends} == {Unavailable, type(None)}


async def test_a_mistake_in_a_query_is_no_outage_and_rolls_back(store):
    with pytest.raises(psycopg.errors.DivisionByZero):
        async with store.write() as tx:
            await set_fact(tx, "new", "1")
            await tx.fetch("SELECT 1 / 0")
    async with store.read() as tx:
        assert await get_fact(tx, "new") is None


@pytest.mark.parametrize("reads_after", [False, True])
async def test_a_queued_write_that_fails_commits_nothing(store, reads_after):
    insert = "INSERT INTO facts VALUES ($1, '')"
    for _ in range(2):  # The second time, the connection knows which statements it has prepared.
        with pytest.raises(psycopg.errors.UniqueViolation):
            async with store.write() as tx:
                await tx.execute_each(insert, [("new",), ("new",)])
                await tx.execute_each("DELETE FROM facts WHERE name = $1", [("version",)])
                if reads_after:
                    await tx.fetch("SELECT 2")
    async with store.read() as tx:
        assert await get_fact(tx, "new") is None
        assert await get_fact(tx, "version")


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("text", ["", "NULL", None, '{"a":"b\\"}', "a,b", " é\u2028😀 ", "\\", "]"]),
        ("text", ["line\nbreak\t\x01", "\\n", None]),
        ("text", []),
        ("bytea", [None, b"", b"\0\\x\xff"]),
        ("bytea", [None]),
        ("bigint", [-(2**63), 0, None, 2**63 - 1]),
        ("boolean", [True, None, False]),
    ],
)
async def test_values_come_back_as_they_were_sent(store, kind, values):
    async with store.read() as tx:
        in_array = await tx.fetch(f"SELECT unnest($1::{kind}[])", values)
        singly = await tx.fetch_each(f"SELECT $1::{kind}", [(value,) for value in values])
    assert in_array == singly == [(value,) for value in values]


@pytest.mark.parametrize(("kind", "value"), [("text", "a\0b"), ("text[]", ["a\0b"])])
async def test_text_with_a_nul_is_refused_and_never_cut_short(store, kind, value):
    with pytest.raises(psycopg.DataError):
        async with store.read() as tx:
            await tx.fetch(f"SELECT $1::{kind}", value)


async def test_more_than_the_sockets_hold_goes_both_ways_at_once(store):
    blobs = [(bytes([number]) * 2**20,) for number in range(24)]
    async with store.read() as tx:
        assert await tx.fetch_each("SELECT $1::bytea", blobs) == blobs


async def test_a_cancelled_write_leaves_nothing_behind(store):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, store.write() as tx:
            await set_fact(tx, "new", "1")
            timeout.reschedule(asyncio.get_running_loop().time())
            await tx.fetch("SELECT pg_sleep(0.2)")
    async with store.write() as tx:
        assert await get_fact(tx, "new") is None
        await set_fact(tx, "new", "2")
