"""Idle connections, kept by origin and bounded in number and in time."""

import asyncio
from collections import OrderedDict

from pombo.destinations.webhook.connection import Connection

# Less than the 60 s after which many load balancers drop an idle connection, some silently.
IDLE_S = 30.0


class Pool:
    def __init__(self, max_idle: int, idle_s: float = IDLE_S) -> None:
        self._loop = asyncio.get_running_loop()
        self._max_idle = max_idle
        self._idle_s = idle_s
        # Each connection's origin and expiry, and each origin's connections, in order of last use.
        self._idle: OrderedDict[Connection, tuple[str, float]] = OrderedDict()
        self._by_origin: dict[str, dict[Connection, None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def take(self, origin: str) -> Connection | None:
        """Takes the most recently used connection, so that spare ones from a burst can expire."""
        while connections := self._by_origin.get(origin):
            connection = next(reversed(connections))
            self._forget(connection)
            if connection.is_quiet():
                return connection
            connection.close()
        return None

    def put(self, origin: str, connection: Connection) -> None:
        self._idle[connection] = origin, self._loop.time() + self._idle_s
        self._by_origin.setdefault(origin, {})[connection] = None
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
        origin, _ = self._idle.pop(connection)
        connections = self._by_origin[origin]
        del connections[connection]
        if not connections:
            del self._by_origin[origin]

    def _expire(self) -> None:
        self._timer = None
        while self._idle:
            connection, (_, expires) = next(iter(self._idle.items()))
            if expires > self._loop.time():
                self._timer = self._loop.call_at(expires, self._expire)
                return
            connection.close()
