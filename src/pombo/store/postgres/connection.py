"""One connection to PostgreSQL, direct or through a pooler, and the transaction it is in."""

import asyncio
import ssl
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, Self

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from pombo.store.driver import Clock, LockedOut, Row, Unavailable, Write
from pombo.store.postgres import bulk
from pombo.store.postgres.tls import Tls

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
    "lock_timeout": "0",
    "statement_timeout": "8s",
    "idle_in_transaction_session_timeout": "30s",
}
# SQLSTATEs: connection, read-only, idle too long, deadlock, disk or memory, lock timeout,
# shutdown or statement timeout, I/O.
_OUTAGES = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
_BROKEN = (OSError, asyncpg.InternalClientError, asyncpg.InvalidCachedStatementError)
_ERRORS = (*_BROKEN, asyncpg.PostgresError, asyncpg.InterfaceError)
_MAX_STATEMENTS = 512
_PLAN_LIFE_S = 5  # Any index suits an empty table, and ANALYZE can be a minute behind.
_NOW = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# Each transaction of a running node shares this lock. A migration or a rekey takes it alone.
_NODES_LOCK = int.from_bytes(b"pombo in")


class Connection:
    now: int
    monotonic_s: float

    def __init__(self, raw: asyncpg.Connection, clock: Clock | None) -> None:
        self.raw = raw
        self.pooled = True
        self._clock = clock
        self._planned_s = time.monotonic()
        self._statements: dict[str, PreparedStatement] = {}
        self._numbers = count(1)
        self._bulk: dict[tuple[Write, ...], str] = {}
        self._settings = "".join(f"SET LOCAL {n} = '{value}';" for n, value in SETTINGS.items())

    @classmethod
    async def open(cls, url: str, tls: Tls, timeout_s: float, clock: Clock | None) -> Self:
        """Connect to one host, if it takes writes."""
        raw = None
        try:
            async with asyncio.timeout(timeout_s):
                raw = await _connect(url, tls)
                connection = cls(raw, clock)
                await connection._inspect()
        except BaseException as error:
            if raw is not None:
                raw.terminate()
            if isinstance(error, (*_ERRORS, ValueError, OverflowError)):
                raise Unavailable(str(error) or f"no answer in {timeout_s} s") from error
            raise
        return connection

    async def _inspect(self) -> None:
        await self.run_script("BEGIN")  # A pooler keeps to one server only within a transaction.
        [(pid, read_only, encoding, has_lz4)] = await self.raw.fetch(
            """SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on',
            current_setting('server_encoding'), 'lz4' = ANY(enumvals)
            FROM pg_settings WHERE name = 'default_toast_compression'"""
        )
        if read_only:
            raise Unavailable("the server is a standby, or read-only")
        if encoding != "UTF8":
            raise Unavailable(f"its encoding is {encoding}; create it with ENCODING 'UTF8'")
        if has_lz4:  # The default, pglz, would be over half of the server's work on a large body.
            self._settings += "SET LOCAL default_toast_compression = lz4;"
        # A pooler makes up the process id that it gives its clients.
        self.pooled = pid != self.raw.get_server_pid()
        if not self.pooled:
            await self.run_script(self._settings.replace("SET LOCAL", "SET"))
            self._settings = ""
        await self.run_script("COMMIT")

    async def begin(self, mode: str, label: str, pinned: Mapping[str, str]) -> None:
        """Begin, set up, check the pinned facts and read the clock, all in one round trip.

        A script's rows are not returned, but the server reports each new `application_name`.
        This sets it to the label, the time, and either `ok` or why the node is locked out.
        """
        self.monotonic_s = time.monotonic()
        first = self._settings
        if not self.pooled and self.monotonic_s > self._planned_s + _PLAN_LIFE_S:
            first, self._planned_s = "DISCARD PLANS;", self.monotonic_s
        locking, verdict = _checks(pinned)
        await self.run_script(
            f"""BEGIN ISOLATION LEVEL {mode}; {first} {locking}
            SELECT set_config('application_name', '{label} ' || {_NOW} || ' ' || {verdict}, true),
                set_config('synchronous_commit',
                    replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
        )
        now, verdict = self.raw.get_settings().application_name.removeprefix(label).split()
        if verdict != "ok":
            raise LockedOut(verdict)
        self.now = self._clock() if self._clock else int(now)

    async def lock_out_nodes(self) -> None:
        await self.run_script(f"SELECT pg_advisory_xact_lock({_NODES_LOCK})")

    async def commit(self) -> None:
        try:
            outcome = await self.raw.execute("COMMIT")
        except _ERRORS as error:
            self._report_outage(error)
            raise
        if outcome != "COMMIT":
            raise RuntimeError("a transaction went on after one of its statements had failed")

    async def read_clock(self) -> None:
        self.monotonic_s = time.monotonic()
        self.now = self._clock() if self._clock else (await self.fetch(f"SELECT {_NOW}"))[0][0]

    async def fetch(self, sql: str, *parameters: Any) -> Sequence[Row]:
        return await self._run(PreparedStatement.fetch, sql, *parameters)

    async def fetch_each(self, sql: str, parameters: Sequence[Row]) -> Sequence[Row]:
        return await self._run(PreparedStatement.fetchmany, sql, parameters) if parameters else []

    async def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        if parameters:
            await self._run(PreparedStatement.executemany, sql, parameters)

    async def write_rows(self, writes: Mapping[Write, Sequence[Row]]) -> None:
        shape = tuple(writes)
        if shape not in self._bulk:
            types = {}
            for table in {write.table for write in shape}:
                types[table] = dict(map(tuple, await self.fetch(bulk.COLUMN_TYPES, table)))
            self._bulk[shape] = bulk.statement(shape, types)
        arrays = [array for rows in writes.values() for array in zip(*rows, strict=True)]
        await self.fetch(self._bulk[shape], *arrays)

    async def run_script(self, sql: str) -> None:
        try:
            await self.raw.execute(sql)
        except _ERRORS as error:
            self._report_outage(error)
            raise

    async def _run(self, method: Any, sql: str, *arguments: Any) -> Sequence[Row]:
        try:
            statement = self._statements.get(sql) or await self._prepare(sql)
            rows: Sequence[Row] = await method(statement, *arguments)
        except _ERRORS as error:
            self._report_outage(error)
            raise
        return rows

    async def _prepare(self, sql: str) -> PreparedStatement:
        """Behind a pooler it gets no name, and so is parsed and planned again with each use."""
        if len(self._statements) >= _MAX_STATEMENTS:
            self._statements.clear()
        name = "" if self.pooled else f"pombo_{next(self._numbers)}"
        self._statements[sql] = await self.raw.prepare(sql, name=name)
        return self._statements[sql]

    def _report_outage(self, error: Exception) -> None:
        state = getattr(error, "sqlstate", None) or ""
        if self.raw.is_closed() or isinstance(error, _BROKEN) or state.startswith(_OUTAGES):
            self.raw.terminate()
            # Only the first line: the details can quote a row.
            raise Unavailable(str(error).partition("\n")[0]) from error


async def _connect(url: str, tls: Tls) -> asyncpg.Connection:
    """Under `allow` and `prefer`, a server that refuses one way is asked in the other."""
    connect = partial(asyncpg.connect, url, statement_cache_size=0, timeout=None)
    first, *others = tls.attempts()
    try:
        return await connect(ssl=first)
    except ssl.SSLCertVerificationError as error:
        raise Unavailable(
            f"its certificate was refused ({error.verify_message}). Use the host name that it "
            "has, and give its authority in sslrootcert."
        ) from None
    except (OSError, asyncpg.InvalidAuthorizationSpecificationError) as error:
        if not others or isinstance(error, asyncpg.InvalidPasswordError):
            raise
    return await connect(ssl=others[0])


def _checks(pinned: Mapping[str, str]) -> tuple[str, str]:
    """A statement that takes the nodes' lock, and an expression for the statement after it.

    They are apart because a statement sees only what was committed before it began, and a
    migration may commit just before the lock is taken. The values are digits or hexadecimal.
    """
    if not pinned:
        return "", "'ok'"
    locked = f"pg_try_advisory_xact_lock_shared({_NODES_LOCK})"
    pairs = ", ".join(f"'{name} {value}'" for name, value in pinned.items())
    names = ", ".join(f"'{name}'" for name in pinned)
    changed = f"""SELECT name FROM facts
        WHERE name IN ({names}) AND name || ' ' || value NOT IN ({pairs}) LIMIT 1"""
    return (
        f"SELECT set_config('pombo.locked', {locked}::text, true);",
        f"""CASE current_setting('pombo.locked') WHEN 'true' THEN coalesce(({changed}), 'ok')
            ELSE 'maintenance' END""",
    )
