"""What a database has to provide.

Queries are written as for PostgreSQL. Beyond the SQL that SQLite shares with it, they may use
`$1` parameters, `= ANY($1)` with a list, and a closing `FOR SHARE` or
`FOR ... UPDATE [SKIP LOCKED]`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

Row = Sequence[Any]
Query = tuple[str, Sequence[Row]]  # SQL, and the parameters of each time that it is to run.
Clock = Callable[[], int]

_LOCKOUTS = {
    "version": "The database was upgraded by a newer Pombo. This node must be upgraded too.",
    "key_check": "The secret key was changed. This node must be restarted with the new one.",
    "maintenance": "The database is being upgraded, or its secret key is being changed.",
}


class Write(NamedTuple):
    """An insert or, if it has `keys`, an update of the rows that those columns identify.

    Each row of values gives the `columns` first, and then the `keys`.
    """

    table: str
    columns: tuple[str, ...]
    keys: tuple[str, ...] = ()


class StoreError(Exception):
    """The database cannot be used as it is. The message is for the operator."""


class Unavailable(Exception):
    """The database is unreachable or full. A commit that raised this may still have happened."""

    detail = "The database is unavailable."  # For callers, who must not see the driver's message.


class LockedOut(Unavailable):
    """The database is there, but its format or its key is no longer the one this node knows."""

    def __init__(self, cause: str) -> None:
        """`cause` is the name of the pinned fact that has changed, or `maintenance`."""
        self.detail = _LOCKOUTS[cause]
        super().__init__(self.detail)


class Transaction(Protocol):
    """Each fetch is a round trip to the database, and so is the commit. A write is not: it may be
    sent with the next fetch or with the commit, which then raises any error that it causes."""

    now: int  # By the database's clock, when the transaction began.
    monotonic_s: float  # By `time.monotonic`, just before `now` was read.

    async def fetch(self, sql: str, *parameters: Any) -> Sequence[Row]: ...

    async def fetch_each(self, sql: str, parameters: Sequence[Row]) -> Sequence[Row]:
        """Run a query once for each set of parameters, and give all of their rows, in order."""

    async def fetch_together(self, *queries: Query) -> Sequence[Sequence[Row]]:
        """Run the queries in order, in one round trip, and give the rows of each."""

    async def execute_each(self, sql: str, parameters: Sequence[Row]) -> None: ...

    async def write_rows(self, writes: Mapping[Write, Sequence[Row]]) -> None:
        """The writes may run in any order or all at once, so no two may touch the same row."""

    async def run_script(self, sql: str) -> None: ...

    async def read_clock(self) -> None:
        """Bring `now` and `monotonic_s` up to date, after waiting for a lock."""

    async def lock_out_nodes(self) -> None:
        """Wait for running nodes' transactions to end, and refuse new ones until this one has."""


class Store(Protocol):
    name: str  # For messages, so without a password.
    shared: bool  # Whether other nodes may be writing to it.
    column_types: Mapping[str, str]  # For the `$names` in migrations.
    # Values from the table `facts`. If one has changed, a transaction raises `LockedOut` at once.
    pinned: dict[str, str]

    def read(self) -> AbstractAsyncContextManager[Transaction]:
        """One consistent view, which takes no locks."""

    def write(self, urgent: bool = False) -> AbstractAsyncContextManager[Transaction]:
        """Commits durably on leaving, or rolls back on an exception.

        `urgent` is for the turn loop. It does not queue for a connection, and it begins in the same
        round trip as its first fetch. Until that has returned, `now` is only an estimate.
        """

    async def glance(self, sql: str, *parameters: Any) -> Sequence[Row]:
        """One quick query outside any transaction, for polling. It does not check `pinned`."""

    def migrating(self) -> AbstractAsyncContextManager[Transaction]:
        """A write with no time limit, which one node holds at a time."""

    async def close(self) -> None: ...
