"""Filling a database with SQL that generates the rows. Publishing millions would take too long.

Create the accounts and endpoints through the API, stop the service, and then:

    async with opened(data_dir, postgres_url) as database:
        await database.add(Events(1_000_000, began, spacing_us=1000))
        await database.settle()
"""

from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import apsw
import asyncpg

from pombo.domain.times import HOUR
from pombo.rules.type_index import BLOCK

BODY = b'{"id":"ord_1","items":[%s{}]}' % (b'{"sku":"abcdef","count":2},' * 36)
_FIRST_ID = 10**18  # Decimal digits make valid ids, which sort before those of real events.


def event_id(number):
    return f"evt_000000000{_FIRST_ID + number}"


def numbers(count, first=0):
    """The start of a statement that reads the column `n` of the table `numbers`."""
    return f"""WITH RECURSIVE numbers (n) AS (
        SELECT CAST({first} AS BIGINT) UNION ALL SELECT n + 1 FROM numbers
        WHERE n < {first + count - 1})"""


@dataclass
class Events:
    """Numbered events, dealt out to endpoints in turn. Each has one delivery and one attempt."""

    count: int
    began: int  # The time of the first.
    spacing_us: int
    first: int = 0  # The number of the first.
    endpoint_id: str | None = None  # The one endpoint that gets them. By default, all share them.
    types: tuple[str, ...] = ("bench.event",)  # Used in turn.
    failed_every: int = 0  # Each event with a multiple of this as its number was rejected.
    due_at: int | None = None  # If given, the deliveries failed once and wait for this time.
    bodies: int | None = None  # Only this many, the oldest, have a body. By default, all do.
    body: bytes = BODY
    tagged: bool = False  # Event N has the tag `order:N` and the idempotency key `key-N`.


class Database:
    """A connection behind the service's back. `run` takes one statement, and gives its rows."""

    def __init__(self, run, is_postgres):
        self.run, self.is_postgres = run, is_postgres

    async def add(self, events):
        await self.run(await self._made(events))
        tag, key = ("'order:' || n", "'key-' || n") if events.tagged else ("NULL", "NULL")
        await self.run(f"""INSERT INTO events (id, account, type, environment, envelope,
            occurred_at, created_at, idempotency_key, tags, type_indexed)
            SELECT event, owner, type, environment, 'none', at, at, {key}, {tag}, indexed
            FROM made""")
        if events.tagged:
            await self.run(f"INSERT INTO tags SELECT {tag}, owner, at FROM made")
        body = f"'\\x{events.body.hex()}'" if self.is_postgres else f"x'{events.body.hex()}'"
        last = events.first + (events.count if events.bodies is None else events.bodies)
        await self.run(f"INSERT INTO bodies SELECT event, at, {body} FROM made WHERE n < {last}")
        state, status = ("pending", 500) if events.due_at else ("delivered", 200)
        due_at = events.due_at or "at"
        await self.run(f"""INSERT INTO deliveries (event_id, ordinal, endpoint_id, event_type,
            trigger, size, generation, published_at, created_at, state, reason, due_at, deadline,
            first_attempt_at, attempt_count, slots_used, interruptions)
            SELECT event, 0, endpoint, type, 'event', {len(events.body)}, 1, at, at,
                CASE WHEN lost THEN 'failed' ELSE '{state}' END, CASE WHEN lost THEN 'rejected' END,
                {due_at}, {due_at} + {HOUR}, at, 1, 0, 0 FROM made""")
        await self.run(f"""INSERT INTO attempts (event_id, ordinal, number, account, recorded_at,
            started_at, duration_us, status_code, endpoint_id)
            SELECT event, 0, 1, owner, at, at, 90000, CASE WHEN lost THEN 404 ELSE {status} END,
                CASE WHEN lost OR {status} <> 200 THEN endpoint END FROM made""")
        if events.due_at:
            await self._count_pending(events.due_at)
        await self.run("DROP TABLE made")
        await self.run("DROP TABLE served")

    async def _made(self, events):
        """The statement for a temporary table, with a row for each event."""
        only = f"AND id = '{events.endpoint_id}'" if events.endpoint_id else ""
        await self.run(f"""CREATE TEMP TABLE served AS SELECT id, account, environment,
            row_number() OVER (ORDER BY key) - 1 AS place
            FROM endpoints WHERE removed_at IS NULL {only}""")
        await self.run("CREATE UNIQUE INDEX served_by_place ON served (place)")
        [(served,)] = await self.run("SELECT count(*) FROM served")
        types, first = events.types, events.first
        cases = " ".join(f"WHEN {place} THEN '{name}'" for place, name in enumerate(types))
        # With several types, all events are indexed. That is more than is needed, and harmless.
        indexed = f"(n - {first}) / {served} % {BLOCK} = 0" if len(types) == 1 else "TRUE"
        lost = f"n % {events.failed_every} = 0" if events.failed_every else "FALSE"
        return f"""CREATE TEMP TABLE made AS {numbers(events.count, first)}
            SELECT n, 'evt_000000000' || ({_FIRST_ID} + n) AS event, id AS endpoint,
                account AS owner, environment, CASE n % {len(types)} {cases} END AS type,
                {events.began} + (n - {first}) * {events.spacing_us} AS at,
                {indexed} AS indexed, {lost} AS lost
            FROM numbers CROSS JOIN served WHERE place = n % {served}"""

    async def _count_pending(self, due_at):
        """Write the ledgers. Each account must have one endpoint, and nothing else waiting."""
        lane = f""":{{"pending":' || waiting || ',"due_at":{due_at},"expires_at":{due_at}}}"""
        await self.run(f"""UPDATE accounts SET backlog = waiting,
            wake_at = {due_at}, due_at = {due_at},
            ledger = '{{"lanes":{{"' || endpoint || '"{lane}}}}}'
            FROM (SELECT owner, endpoint, count(*) AS waiting FROM made WHERE NOT lost
                GROUP BY owner, endpoint) AS counted WHERE owner = key""")

    async def settle(self):
        """Do what PostgreSQL would have done by itself, had the rows come over days."""
        if self.is_postgres:
            await self.run("VACUUM ANALYZE")
            await self.run("CHECKPOINT")


@asynccontextmanager
async def opened(data_dir, postgres_url=None):
    if postgres_url:
        settings = {"search_path": "pombo", "synchronous_commit": "off"}
        connection = await asyncpg.connect(postgres_url, server_settings=settings)
        try:
            yield Database(connection.fetch, is_postgres=True)
        finally:
            await connection.close()
    else:
        with closing(apsw.Connection(str(data_dir / "pombo.db"))) as connection:
            connection.execute("PRAGMA cache_size = -2000000; PRAGMA temp_store = MEMORY")

            async def run(sql):
                return connection.execute(sql).fetchall()

            yield Database(run, is_postgres=False)
