"""Accepts connections up to a limit, times them, and lets them finish at the stop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from typing import Any

import structlog
from starlette.types import ASGIApp

from pombo.server.http.connection import Connection

TICK_S = 0.5
# Enough for an endpoint test that began just before the stop, at the built-in timeout of 10 s.
_DRAIN_S = 15
# A server that has been full for this long closes each connection after its next answer. It is
# longer than PATIENCE_WHEN_FULL_S, so that connections that do nothing are closed first.
_SHED_AFTER_S = 2
_LAST_REQUESTS_S = 0.2  # Time for the requests on the last connections to arrive.

log = structlog.get_logger()


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, drain_s: float = _DRAIN_S, max_connections: int = 128
) -> AsyncIterator["Server"]:
    """Leaving closes the socket, and gives requests in progress `drain_s` to be answered."""
    server = Server(app, listener, max_connections)
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def keep_time() -> None:
        nonlocal timer
        timer = loop.call_later(TICK_S, keep_time)
        server.tick()

    timer = loop.call_later(TICK_S, keep_time)
    try:
        yield server
    finally:
        try:
            await server.stop(drain_s)
        finally:
            timer.cancel()


class Server:
    """Serves from its creation until `stop`. Its only sense of time is the calls of `tick`.

    So no request needs a timer, and a pause of this process does not time its clients out.
    """

    def __init__(self, app: ASGIApp, listener: socket.socket, max_connections: int) -> None:
        self.app = app
        self.connections: set[Connection] = set()
        self.date = formatdate(usegmt=True).encode()
        self.stopping = False
        self.leaving = False  # It will stop soon, so clients should not keep connections to it.
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._free = max_connections
        self._full_s = 0.0
        self._listening = True
        self._accepting = False
        listener.setblocking(False)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
        self._set_accepting(True)

    @property
    def shedding(self) -> bool:
        """Whether each answer is the last on its connection."""
        return self.leaving or self.stopping or self._full_s > _SHED_AFTER_S

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _set_accepting(self, wanted: bool) -> None:
        """While this is off, new clients wait in the kernel's queue or go to another worker."""
        if wanted and self._listening and not self._accepting:
            self._accepting = True
            self._loop.add_reader(self._listener.fileno(), self._accept)
        elif self._accepting and not wanted:
            self._accepting = False
            self._loop.remove_reader(self._listener.fileno())

    def _accept(self) -> bool:
        """Take one connection, if there is one. Taking no more spreads a burst over the workers."""
        try:
            client, peer = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return False  # Another worker took it, or the client gave up.
        except OSError as error:
            log.warning("connections cannot be accepted", error=error)
            self._set_accepting(False)  # The next tick tries again.
            return False
        self._free -= 1
        self._full_s = 0
        self._set_accepting(self._free > 0)
        self.start(self._connect(client, peer[:2]))
        return True

    async def _connect(self, client: socket.socket, peer: tuple[str, int]) -> None:
        try:
            connection = Connection(self, peer, client.getsockname()[:2])
            await self._loop.connect_accepted_socket(lambda: connection, client)
        except OSError:
            client.close()
            self._free += 1
        else:
            if self.stopping:
                connection.close_unless_serving()

    def forget(self, connection: Connection) -> None:
        self.connections.remove(connection)
        self._free += 1
        self._set_accepting(True)

    def tick(self) -> None:
        self.date = formatdate(usegmt=True).encode()
        full = not self._free
        self._set_accepting(not full)
        # Busy clients could keep every connection for ever, so they are made to queue again.
        self._full_s = self._full_s + TICK_S if full else 0
        for connection in list(self.connections):
            connection.tick(TICK_S, full)

    async def stop(self, drain_s: float) -> None:
        self._listening = False
        self._set_accepting(False)
        # Closing the socket resets the connections in its queue, whose requests are already sent.
        while self.leaving and self._free and self._accept():
            pass
        self._listener.close()
        if self.leaving and (self.connections or self._tasks):
            await asyncio.sleep(_LAST_REQUESTS_S)
        self.stopping = True
        for connection in list(self.connections):
            connection.close_unless_serving()
        with suppress(TimeoutError):
            async with asyncio.timeout(drain_s):
                while self.connections or self._tasks:
                    await asyncio.sleep(0.01)
        for connection in list(self.connections):
            connection.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
