"""One connection to PostgreSQL, direct or through a pooler, and the transaction it is in.

A statement whose result nobody waits for is only queued. It goes out with the next query or with
the COMMIT, so a transaction takes one round trip for each time that it reads, and one to end.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import psycopg

from pombo.store.driver import Clock, LockedOut, Query, Row, Unavailable, Write
from pombo.store.postgres import bulk
from pombo.store.postgres.pipeline import Pipeline, Statement

SETTINGS = {
    "search_path": "pombo",
    "DateStyle": "ISO",
    "TimeZone": "UTC",
    # Every query is written for an index. A plan made while a table was new or empty would
    # otherwise go on scanning it, and a queue's statistics are always out of date.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "enable_sort": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # This is for `glance`, which a migration does not wait for. It gives up before the server
    # looks for a deadlock, which could end the migration. A transaction sets its own value.
    "lock_timeout": "500ms",
    "statement_timeout": "8s",
    "idle_in_transaction_session_timeout": "30s",
}
_PLAN_LIFE_S = 5  # Any index suits an empty table, and ANALYZE can be a minute behind.
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# Each transaction of a running node shares this lock. A migration or a rekey takes it alone.
_NODES_LOCK = int.from_bytes(b"pombo in")
# Queries may already be on their way when the lock turns out to be taken. They must not wait for
# the migration's tables, so the lock timeout is both the answer and the way to stop them.
_NO_TIMEOUT = "0"
_TRY_NODES_LOCK = f"""CASE WHEN pg_try_advisory_xact_lock_shared({_NODES_LOCK})
    THEN '{_NO_TIMEOUT}' ELSE '1ms' END"""
_CHANGED_FACT = """(SELECT name FROM facts
    WHERE name = ANY($1) AND NOT name || ' ' || value = ANY($2) LIMIT 1)"""
_DURABLE = "replace(current_setting('synchronous_commit'), 'off', 'on')"
_INSPECT = f"""SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on',
    current_setting('server_encoding'), 'lz4' = ANY(enumvals), {_NOW}
    FROM pg_settings WHERE name = 'default_toast_compression'"""


class Connection:
    now: int
    monotonic_s: float

    def __init__(self, pipeline: Pipeline, clock: Clock | None) -> None:
        self.pipeline = pipeline
        self._clock = clock
        self._planned_s = time.monotonic()
        # As SQL expressions. A direct connection sets them once, and then has none left here.
        self._settings = {name: f"'{value}'" for name, value in SETTINGS.items()}
        self._checks: tuple[Statement, Statement] | None = None  # Of a BEGIN that is still queued.

    @classmethod
    async def open(cls, options: Mapping[str, Any], timeout_s: float, clock: Clock | None) -> Self:
        """Connect to one host, if it takes writes."""
        try:
            async with asyncio.timeout(timeout_s):
                raw = await psycopg.AsyncConnection.connect(**options)
                connection = cls(Pipeline(raw), clock)
                with ExitStack() as on_failure:
                    on_failure.callback(connection.pipeline.close)
                    await connection._inspect(raw.info.backend_pid)
                    on_failure.pop_all()
        except (psycopg.Error, OSError, UnicodeError) as error:
            why = " ".join(str(error).split())
            raise Unavailable(why or f"no answer in {timeout_s} s") from None
        return connection

    async def _inspect(self, given_pid: int) -> None:
        self.monotonic_s = time.monotonic()
        [(pid, read_only, encoding, has_lz4, self.now)] = await self.fetch(_INSPECT)
        if read_only:
            raise Unavailable("the server is a standby, or read-only")
        if encoding != "UTF8":
            raise Unavailable(f"its encoding is {encoding}; create it with ENCODING 'UTF8'")
        if has_lz4:  # The default, pglz, would be over half of the server's work on a large body.
            self._settings["default_toast_compression"] = "'lz4'"
        if pid == given_pid:  # A pooler makes up the process id that it gives its clients.
            await self.fetch(_set(self._settings, local=False))
            self._settings = {}
            self.pipeline.names_statements = True

    def begin(self, mode: str, label: str, pinned: Mapping[str, str]) -> None:
        """Queue the statements that begin, set up, check the pinned facts and read the clock."""
        add, monotonic_s = self.pipeline.add, time.monotonic()
        self._set_time(self.now + int((monotonic_s - self.monotonic_s) * 1e6), monotonic_s)
        add(f"BEGIN ISOLATION LEVEL {mode}")
        if self.pipeline.names_statements and monotonic_s > self._planned_s + _PLAN_LIFE_S:
            add("DISCARD PLANS")
            self._planned_s = monotonic_s
        own = {
            "lock_timeout": _TRY_NODES_LOCK if pinned else f"'{_NO_TIMEOUT}'",
            "application_name": f"'{label}'",
            "synchronous_commit": _DURABLE,
        }
        setting = add(_set(own | self._settings | own, local=True))  # `lock_timeout` comes first.
        # This is a statement of its own because a statement sees only what was committed before
        # it began, and a migration may commit just before the lock is taken.
        if pinned:
            pairs = [f"{name} {value}" for name, value in pinned.items()]
            reading = add(f"SELECT {_NOW}, {_CHANGED_FACT}", [(list(pinned), pairs)])
        else:
            reading = add(f"SELECT {_NOW}, NULL")
        self._checks = setting, reading

    async def flush(self) -> None:
        """Send what is queued, and wait for it."""
        checks, self._checks = self._checks, None
        sent_s = time.monotonic()
        try:
            await self.pipeline.run()
        finally:  # Being locked out is the cause of any error that follows it, so it goes first.
            if checks:
                self._finish_begin(*checks, sent_s)

    def _finish_begin(self, setting: Statement, reading: Statement, sent_s: float) -> None:
        if setting.rows and setting.rows[0][0] != _NO_TIMEOUT:
            raise LockedOut("maintenance")
        for now, changed_fact in reading.rows:
            if changed_fact:
                raise LockedOut(changed_fact)
            self._set_time(now, sent_s)

    def _set_time(self, now: int, monotonic_s: float) -> None:
        self.now, self.monotonic_s = self._clock() if self._clock else now, monotonic_s

    async def commit(self) -> None:
        if self._checks:  # Nothing may be committed before they have passed.
            await self.flush()
        ending = self.pipeline.add("COMMIT", prepare=False)
        await self.flush()
        if ending.tag != b"COMMIT":
            raise RuntimeError("a transaction went on after one of its statements had failed")

    async def roll_back(self) -> None:
        self.pipeline.discard_queued()
        self._checks = None
        if not self.pipeline.is_idle:
            self.pipeline.add("ROLLBACK", prepare=False)
            await self.flush()

    async def glance(self, sql: str, *parameters: Any) -> Sequence[Row]:
        if self._settings:  # Statements that are sent together share a transaction.
            self.pipeline.add(_set(self._settings, local=True))
        return await self.fetch(sql, *parameters)

    async def lock_out_nodes(self) -> None:
        await self.fetch(f"SELECT pg_advisory_xact_lock({_NODES_LOCK})")

    async def read_clock(self) -> None:
        monotonic_s = time.monotonic()
        [(now,)] = await self.fetch(f"SELECT {_NOW}")
        self._set_time(now, monotonic_s)

    async def fetch(self, sql: str, *parameters: Any) -> Sequence[Row]:
        return await self.fetch_each(sql, [parameters])

    async def fetch_each(self, sql: str, parameters: Sequence[Row]) -> Sequence[Row]:
        return (await self.fetch_together((sql, parameters)))[0] if parameters else []

    async def fetch_together(self, *queries: Query) -> Sequence[Sequence[Row]]:
        statements = [self.pipeline.add(sql, parameters) for sql, parameters in queries]
        await self.flush()
        return [statement.rows for statement in statements]

    async def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        self.pipeline.add(sql, parameters)

    async def write_rows(self, writes: Mapping[Write, Sequence[Row]]) -> None:
        for write, rows in writes.items():
            if rows:
                self.pipeline.add(bulk.statement(write), [list(zip(*rows, strict=True))])

    async def run_script(self, sql: str) -> None:
        await self.flush()
        await self.pipeline.run_script(sql)


def _set(settings: Mapping[str, str], local: bool) -> str:
    """One statement that gives each setting the value of an expression, and returns the values."""
    calls = (f"set_config('{name}', {value}, {local})" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"
