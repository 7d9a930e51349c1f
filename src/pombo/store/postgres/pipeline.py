"""Many statements in one round trip, through libpq's pipeline mode.

It uses psycopg's thin wrapper of libpq. The cursors above that cost more CPU for each statement
than a turn can afford, and they give parameters types that depend on their values.
"""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import psycopg
from msgspec import Struct
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

from pombo.store.driver import Row, Unavailable
from pombo.store.postgres.values import encode

# SQLSTATEs: connection, read-only, idle too long, deadlock, disk or memory, lock timeout,
# shutdown or statement timeout, I/O.
_OUTAGES = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
_MAX_PREPARED = 512


class Statement(Struct):
    """It runs once for each set of parameters. `rows` and `tag` are filled in when it has run."""

    sql: str
    parameters: list[tuple[Sequence[Any], Sequence[Format]]]
    prepare: bool
    rows: list[Row] = []
    tag: bytes | None = None


class Pipeline:
    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.names_statements = False  # A pooler does not keep prepared statements.
        self.closed = False
        self._connection = connection
        self._libpq = connection.pgconn
        self._loader = Transformer()
        self._queued: list[Statement] = []
        self._prepared: dict[str, bytes] = {}
        self._numbers = count(1)
        self._progress = asyncio.Event()
        self._why_closed = "the connection was closed"
        self._loop = asyncio.get_running_loop()
        # libpq closes its socket when it fails, which the event loop must not see while watching.
        self._socket = os.dup(self._libpq.socket)
        # Reading goes on while the connection is idle, so that its loss is noticed before its use.
        self._loop.add_reader(self._socket, self._receive)
        self._libpq.enter_pipeline_mode()

    @property
    def is_idle(self) -> bool:
        """Whether it is open, with nothing queued and no transaction under way."""
        if self.closed or self._queued:
            return False
        return self._libpq.transaction_status == TransactionStatus.IDLE

    def add(self, sql: str, parameters: Sequence[Row] = ((),), prepare: bool = True) -> Statement:
        """Queue a statement for the next `run`."""
        encoded: list[Any] = [
            tuple(zip(*map(encode, row), strict=True)) or ((), ()) for row in parameters
        ]
        statement = Statement(sql, encoded, prepare)
        if encoded:
            self._queued.append(statement)
        return statement

    def discard_queued(self) -> None:
        self._queued = []

    async def run(self) -> None:
        """Send what is queued, and wait for the answers. Nothing runs after one that fails."""
        statements, self._queued = self._queued, []
        if not statements:
            return
        new_names: dict[str, bytes] = {}
        with self._closing_on_failure():
            expected = [step for each in statements for step in self._send(each, new_names)]
            self._libpq.pipeline_sync()
            await self._flush()
            errors = []
            for statement, name in expected:
                for result in await self._results():
                    if result.status == ExecStatus.FATAL_ERROR:
                        errors.append(error_from_result(result))
                    elif not errors:
                        self._take(result, statement, name)
            await self._next_result()  # That of the sync.
        if errors:
            raise errors[0]

    async def run_script(self, sql: str) -> None:
        """Several statements in one text, which pipeline mode does not allow."""
        await self.run()
        with self._closing_on_failure():
            self._libpq.exit_pipeline_mode()
            self._libpq.send_query(sql.encode())
            await self._flush()
            results = await self._results()
            self._libpq.enter_pipeline_mode()
        if results[-1].status == ExecStatus.FATAL_ERROR:
            raise error_from_result(results[-1])

    def close(self, why: str = "the connection was closed") -> None:
        if not self.closed:
            self.closed, self._why_closed = True, why
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._libpq.finish()
            self._progress.set()

    def _send(
        self, statement: Statement, new_names: dict[str, bytes]
    ) -> Iterator[tuple[Statement, bytes]]:
        """For each result that is to come: the statement, and its name if that prepares it."""
        sql = statement.sql
        name = self._prepared.get(sql) or new_names.get(sql, b"")
        if not name:
            has_room = len(self._prepared) < _MAX_PREPARED
            if statement.prepare and self.names_statements and has_room:
                name = new_names[sql] = b"pombo_%d" % next(self._numbers)
            self._libpq.send_prepare(name, sql.encode())
            yield statement, name
        for values, formats in statement.parameters:
            self._libpq.send_query_prepared(name, values, formats, Format.BINARY)
            yield statement, b""

    def _take(self, result: PGresult, statement: Statement, prepared_as: bytes) -> None:
        if prepared_as:
            self._prepared[statement.sql] = prepared_as
        statement.tag = result.command_status
        if result.ntuples:
            self._loader.set_pgresult(result)
            statement.rows += self._loader.load_rows(0, result.ntuples, tuple)
            self._loader.set_pgresult(None)

    async def _results(self) -> list[PGresult]:
        """Those of one statement, or of one script."""
        results = []
        while result := await self._next_result():
            results.append(result)
        return results

    async def _flush(self) -> None:
        while self._libpq.flush():
            self._loop.add_writer(self._socket, self._progress.set)
            await self._wait()
            self._loop.remove_writer(self._socket)

    async def _next_result(self) -> PGresult | None:
        while self._libpq.is_busy():
            await self._wait()
        if self._libpq.status == ConnStatus.BAD:
            raise psycopg.OperationalError(self._libpq.get_error_message())
        result = self._libpq.get_result()
        if result and result.status == ExecStatus.FATAL_ERROR:
            error = error_from_result(result)
            if (error.sqlstate or "08").startswith(_OUTAGES):
                raise psycopg.OperationalError(error.diag.message_primary or str(error))
        return result

    async def _wait(self) -> None:
        self._progress.clear()
        await self._progress.wait()
        if self.closed:
            raise Unavailable(self._why_closed)

    def _receive(self) -> None:
        try:
            self._libpq.consume_input()
        except psycopg.OperationalError as error:
            self.close(_first_line(error))
        self._progress.set()

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """A connection that is left in the middle of an exchange cannot be used again."""
        if self.closed:
            raise Unavailable(self._why_closed)
        try:
            yield
        except psycopg.OperationalError as error:
            self.close(_first_line(error))
            raise Unavailable(self._why_closed) from None
        except BaseException:
            self.close()
            raise


def _first_line(error: Exception) -> str:
    """The other lines can quote a row."""
    return str(error).partition("\n")[0]
