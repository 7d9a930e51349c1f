"""The consumers of pull endpoints that are waiting at this node, and waking them.

A waiting consumer costs nothing until its endpoint has an *offer*: a transaction has found that
something can be fetched sooner than was known. This node's own offers wake it at once. Those of
other nodes are found by one query for all consumers, which runs only while some are waiting.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from pombo.domain.times import SECOND
from pombo.engine.turn.inbox import unavailable
from pombo.rules.locked_account import Changes
from pombo.store import Store, pulling
from pombo.store.polling import poll

_POLL_S = 0.1
# An offer is dated before its transaction commits, and other nodes end a transaction after 4 s.
_LONGEST_TRANSACTION = 5 * SECOND
_WRITERS_IF_SHARED = 3  # Half of a node's connections for writing.

Line = list[asyncio.Event]


class Consumers:
    def __init__(self, store: Store, max_connections: int) -> None:
        self.clock = 0  # The latest reading of the database's clock that a consumer has made.
        self.glancing = asyncio.Lock()  # Turns poll on the same connection, so only one may glance.
        self._store = store
        self._max_waiting = max_connections // 2  # The rest are for publishers.
        self._lines: dict[str, Line] = {}  # By endpoint, in the order of arrival.
        self._count = 0
        self._offers: dict[str, int] = {}  # What the last poll found.
        self._offers_since = 0
        self._accounts: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._writers = asyncio.Semaphore(_WRITERS_IF_SHARED if store.shared else 1)

    @contextmanager
    def in_line(self, endpoint_id: str, wakeup: asyncio.Event) -> Iterator[Line]:
        """Only the first in an endpoint's line is woken, by an offer or by becoming the first."""
        line = self._lines.setdefault(endpoint_id, [])
        line.append(wakeup)
        self._count += 1
        try:
            yield line
        finally:
            was_first = line[0] is wakeup
            line.remove(wakeup)
            self._count -= 1
            if not line:
                del self._lines[endpoint_id]
            elif was_first:
                line[0].set()

    def require_room_to_wait(self, is_first: bool) -> None:
        """Half of the places are kept for endpoints with nobody waiting, so none takes all."""
        if self._count > (self._max_waiting if is_first else self._max_waiting // 2):
            raise unavailable("As many consumers are waiting as this node can hold.")

    @asynccontextmanager
    async def turn_to_write(self, account_id: str) -> AsyncIterator[None]:
        """Consumers queue here, one for each account, so that few are ever ahead of a publish."""
        async with self._accounts.setdefault(account_id, asyncio.Lock()), self._writers:
            yield

    def note_changes(self, changes: Changes) -> None:
        for endpoint_id in changes.offers:
            self._wake(endpoint_id)

    def _wake(self, endpoint_id: str) -> None:
        if line := self._lines.get(endpoint_id):
            line[0].set()

    async def follow(self) -> None:
        """Pick up other nodes' offers."""
        await poll(self._read_offers, _POLL_S, "offers to pull endpoints could not be read")

    async def _read_offers(self) -> None:
        if not self._lines:
            return
        clock = self.clock
        offers = await pulling.offers_since(self._store, self._offers_since)
        for endpoint_id, _ in offers.items() - self._offers.items():
            self._wake(endpoint_id)
        self._offers = offers
        self._offers_since = max([clock, *offers.values()]) - _LONGEST_TRANSACTION
