"""The SQLite driver.

Statements run on the event loop: each is short, and a thread would wait longer for the GIL than
for the row. Commits and checkpoints wait for the disk, so they run in threads.
"""

import asyncio
import fcntl
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import apsw
import msgspec

from pombo.store.columns import insert
from pombo.store.driver import Clock, LockedOut, Query, Row, StoreError, Unavailable, Write

_CHECKPOINT_PAGES = 8000
_OUTAGES = (apsw.FullError, apsw.IOError, apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError)
_WRITER_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -24000;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA temp_store = MEMORY;
"""


def system_clock() -> int:
    return time.time_ns() // 1000


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    sql = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", sql)
    sql = re.sub(r"FOR (SHARE|(NO KEY )?UPDATE)( SKIP LOCKED)?", "", sql)  # There is one writer.
    return re.sub(r"\$(\d+)", r"?\1", sql)


@cache
def _statement(write: Write) -> str:
    if not write.keys:
        return _translate(insert(write.table, write.columns))
    changes = ", ".join(f"{name} = ?" for name in write.columns)
    return f"UPDATE {write.table} SET {changes} WHERE {' = ? AND '.join(write.keys)} = ?"


class _Transaction:
    def __init__(self, connection: apsw.Connection, clock: Clock) -> None:
        self._connection = connection
        self.monotonic_s = time.monotonic()
        self.now = clock()

    async def fetch(self, sql: str, *parameters: Any) -> Sequence[Row]:
        values = [msgspec.json.encode(p).decode() if type(p) is list else p for p in parameters]
        return self._connection.execute(_translate(sql), values).fetchall()

    async def fetch_each(self, sql: str, parameters: Sequence[Row]) -> Sequence[Row]:
        if not parameters:
            return []
        return self._connection.executemany(_translate(sql), parameters).fetchall()

    async def fetch_together(self, *queries: Query) -> Sequence[Sequence[Row]]:
        return [
            await (self.fetch(sql, *sets[0]) if len(sets) == 1 else self.fetch_each(sql, sets))
            for sql, sets in queries
        ]

    async def execute_each(self, sql: str, parameters: Sequence[Row]) -> None:
        if parameters:
            self._connection.executemany(_translate(sql), parameters)

    async def write_rows(self, writes: Mapping[Write, Sequence[Row]]) -> None:
        for write, rows in writes.items():
            self._connection.executemany(_statement(write), rows)

    async def run_script(self, sql: str) -> None:
        self._connection.execute(sql).fetchall()

    async def read_clock(self) -> None:
        """The only lock is the writer's, and the clock was read after taking it."""

    async def lock_out_nodes(self) -> None:
        """The claim on the file already keeps them out."""


class SqliteStore:
    shared = False
    column_types: Mapping[str, str] = {
        "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "id": "TEXT",
        "bytes": "BLOB",
        "timestamp": "TEXT",
        "often_updated": "",
        "queue": "",
        "postgres_only": "/*",
        "end_postgres_only": "*/",
    }

    def __init__(self, path: Path, clock: Clock | None = None, claim: bool = True) -> None:
        """Open the file for this process alone; `open` adds the errors an operator can read."""
        self.name = str(path)
        self.pinned: dict[str, str] = {}
        self._clock = clock or system_clock
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._claim = path.with_suffix(".lock").open("w")
        try:
            if claim:  # A caller that does not claim the file must only read it.
                fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.touch(mode=0o600)
            self._writer = self._connect(_WRITER_PRAGMAS)
        except BaseException:
            self._claim.close()
            raise
        self._writer.set_wal_hook(self._note_wal_size)  # This also turns automatic checkpoints off.
        # A connection that has not yet opened the log checkpoints nothing, and reports no error.
        self._checkpointer = self._connect("PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON")
        self._readers: list[apsw.Connection] = []
        self._threads = ThreadPoolExecutor(2, "pombo-sqlite")
        self._writing = asyncio.Lock()
        self._wal_pages = 0
        self._checkpoint: asyncio.Task[None] | None = None

    @classmethod
    def open(cls, path: Path, clock: Clock | None = None, claim: bool = True) -> Self:
        try:
            return cls(path, clock, claim)
        except BlockingIOError:
            raise StoreError(
                f"{path} is in use by another Pombo process. Stop it, or choose another --data-dir."
            ) from None
        except (OSError, apsw.Error) as error:
            raise StoreError(f"{path} cannot be opened: {error}") from None

    def _connect(self, pragmas: str) -> apsw.Connection:
        connection = apsw.Connection(self.name, statementcachesize=256)
        connection.set_busy_timeout(2000)
        # Without this, a query on a table with partial indexes is planned anew on each run.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        connection.execute(pragmas).fetchall()
        return connection

    @asynccontextmanager
    async def read(self) -> AsyncIterator[_Transaction]:
        with self._reader() as reader, reader:
            yield self._begin(reader)

    async def glance(self, sql: str, *parameters: Any) -> Sequence[Row]:
        with self._reader() as reader:
            return await _Transaction(reader, self._clock).fetch(sql, *parameters)

    @contextmanager
    def _reader(self) -> Iterator[apsw.Connection]:
        with _outages():
            reader = self._readers.pop() if self._readers else self._connect("PRAGMA query_only=1")
            try:
                yield reader
            finally:
                self._readers.append(reader)

    @asynccontextmanager
    async def write(self, urgent: bool = False) -> AsyncIterator[_Transaction]:
        async with self._writing:
            with _outages():
                self._writer.execute("BEGIN IMMEDIATE")
                try:
                    changes = self._writer.total_changes()
                    yield self._begin(self._writer)
                    if self._writer.total_changes() == changes:
                        self._writer.execute("COMMIT")
                    else:
                        await self._in_thread(self._writer.execute, "COMMIT")
                except apsw.FullError:
                    self._wal_pages = _CHECKPOINT_PAGES  # A checkpoint lets the log be reused.
                    raise
                finally:
                    if self._writer.in_transaction:
                        self._writer.execute("ROLLBACK")
                    if self._wal_pages >= _CHECKPOINT_PAGES and self._checkpoint is None:
                        self._checkpoint = asyncio.create_task(self._run_checkpoint())

    migrating = write

    def _begin(self, connection: apsw.Connection) -> _Transaction:
        for name, value in self.pinned.items():
            if connection.execute("SELECT value FROM facts WHERE name = ?", (name,)).get != value:
                raise LockedOut(name)
        return _Transaction(connection, self._clock)

    def _note_wal_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        self._wal_pages = pages
        return apsw.SQLITE_OK

    async def _run_checkpoint(self) -> None:
        """Copy the write-ahead log into the database, mostly while writes go on.

        SQLite reuses the log only once all of it is copied, which constant writes would prevent.
        So writes are stopped for the last pass, which has little left to copy.
        """
        copy_log = self._checkpointer.wal_checkpoint
        try:
            with suppress(*_OUTAGES):  # Writers report them, and the next commit tries again.
                await self._in_thread(copy_log)
                await self._in_thread(copy_log)
                async with self._writing:
                    await self._in_thread(copy_log)
                    self._wal_pages = 0
        finally:
            self._checkpoint = None

    async def _in_thread(self, function: Callable[..., object], *arguments: object) -> None:
        future = asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        try:
            await asyncio.shield(future)
        except asyncio.CancelledError:
            await asyncio.wait([future])  # The connection is not free until the thread is done.
            raise

    async def close(self) -> None:
        if self._checkpoint:
            await self._checkpoint
        async with self._writing:
            self._threads.shutdown()
            for connection in (*self._readers, self._checkpointer, self._writer):
                connection.close()
            self._claim.close()


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except _OUTAGES as error:
        raise Unavailable(str(error)) from error
