"""Idle connections, bounded in number and in time.

Each is kept under a key that says who may use it again: an origin, or one endpoint at an origin.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable

from pombo.destinations.webhook.connection import Connection

# Less than the 60 s after which many load balancers drop an idle connection, some silently.
IDLE_S = 55.0


class Pool:
    def __init__(self, max_idle: int, idle_s: float = IDLE_S) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_idle = max_idle
        self._idle_s = idle_s
        # Each connection's key and expiry, and each key's connections, in order of last use.
        self._idle: OrderedDict[Connection, tuple[Hashable, float]] = OrderedDict()
        self._by_key: dict[Hashable, dict[Connection, None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def take(self, key: Hashable) -> Connection | None:
        """Takes the most recently used connection, so that spare ones from a burst can expire."""
        while connections := self._by_key.get(key):
            connection = next(reversed(connections))
            self._forget(connection)
            if connection.is_quiet():
                return connection
            connection.close()
        return None

    def put(self, key: Hashable, connection: Connection) -> None:
        self._idle[connection] = key, self._loop.time() + self._idle_s
        self._by_key.setdefault(key, {})[connection] = None
        connection.on_close = self._forget
        if len(self._idle) > self._max_idle:
            next(iter(self._idle)).close()
        elif self._timer is None:
            self._timer = self._loop.call_later(self._idle_s, self._expire)

    def close(self) -> None:
        """A connection that is put back afterwards is closed too."""
        self._max_idle = 0
        if self._timer:
            self._timer.cancel()
        for connection in list(self._idle):
            connection.close()

    def _forget(self, connection: Connection) -> None:
        connection.on_close = None
        key, _ = self._idle.pop(connection)
        connections = self._by_key[key]
        del connections[connection]
        if not connections:
            del self._by_key[key]

    def _expire(self) -> None:
        self._timer = None
        while self._idle:
            connection, (_, expires) = next(iter(self._idle.items()))
            if expires > self._loop.time():
                self._timer = self._loop.call_at(expires, self._expire)
                return
            connection.close()
