"""Requests over asyncio's transports."""

import asyncio
import socket
from typing import Any, cast

import aiohappyeyeballs

from pombo.client.request import Request
from pombo.client.wire.base import Access, Answer
from pombo.client.wire.messages import AnswerReader, Server, unanswered
from pombo.client.wire.pool import Pool

MAX_CONNECTIONS = 100
_NEXT_ADDRESS_AFTER_S = 0.25


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self._arrived: asyncio.Queue[bytes | Exception] = asyncio.Queue()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self._arrived.put_nowait(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._arrived.put_nowait(error or b"")

    def write(self, message: bytes) -> None:
        self._transport.write(message)

    async def read(self, timeout_s: float) -> bytes:
        """The wait starts again for as long as the request is still going out."""
        while True:
            unsent = self._unsent()
            try:
                async with asyncio.timeout(timeout_s):
                    arrived = await self._arrived.get()
            except TimeoutError:
                if self._unsent() >= unsent:
                    raise
            else:
                if isinstance(arrived, Exception):
                    raise ConnectionError(str(arrived))
                return arrived

    def _unsent(self) -> int:
        return 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()

    def fileno(self) -> int:
        if self._transport.is_closing() or self._unsent() or not self._arrived.empty():
            return -1
        return int(self._transport.get_extra_info("socket").fileno())

    def close(self) -> None:
        self._transport.abort()


class Transports:
    def __init__(self, access: Access) -> None:
        self._server, self._timeout_s = Server(access), access.timeout_s
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pool: Pool[_Connection] = Pool()
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)

    async def send(self, request: Request[Any]) -> Answer:
        message, reader = self._server.encode(request), AnswerReader()
        self._follow_loop()
        connection = answer = None
        slots = await self._take_slot()
        try:
            connection = self._pool.take() or await self._connect()
            connection.write(message)
            while answer is None:
                answer = reader.feed(await connection.read(self._timeout_s))
            return answer
        except OSError as error:
            raise unanswered(error, maybe_sent=connection is not None) from error
        finally:
            slots.release()
            if connection is not None:
                self._pool.release(connection, answer is not None and reader.keep_alive)

    async def _take_slot(self) -> asyncio.Semaphore:
        slots = self._slots
        try:
            async with asyncio.timeout(self._timeout_s if slots.locked() else None):
                await slots.acquire()
        except TimeoutError as error:
            raise unanswered(error, maybe_sent=False) from error
        return slots

    def _follow_loop(self) -> None:
        """A connection works only on the loop that made it, and each `asyncio.run` has its own."""
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._pool.forget()
            self._loop, self._slots = loop, asyncio.Semaphore(MAX_CONNECTIONS)

    async def _connect(self) -> _Connection:
        server, loop = self._server, asyncio.get_running_loop()
        async with asyncio.timeout(self._timeout_s):
            addresses = await loop.getaddrinfo(server.host, server.port, type=socket.SOCK_STREAM)
            connected = await aiohappyeyeballs.start_connection(
                addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S
            )
            name = server.host if server.tls else None
            _, connection = await loop.create_connection(
                _Connection, sock=connected, ssl=server.tls, server_hostname=name
            )
        return connection

    async def close(self) -> None:
        self._follow_loop()
        self._pool.close()
        await asyncio.sleep(0)  # The loop closes the sockets on its next pass.
