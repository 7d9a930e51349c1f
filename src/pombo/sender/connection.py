"""One connection, plain or TLS, that carries one request and its response at a time.

TLS runs on `ssl.SSLObject` rather than on the event loop's TLS transport. That one allocates
256 KiB for each connection, and does not tell when a request has really left the process.
"""

import asyncio
import select
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from pombo.models import AttemptError
from pombo.sender.failure import Failure
from pombo.sender.response import Response

# The size of a TLS record. OpenSSL's memory buffers never shrink, so they get no more at once.
_PIECE_BYTES = 16 * 1024


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.closed = False
        self.on_close: Callable[[Connection], None] | None = None
        self._tls: ssl.SSLObject | None = None
        self._handshaking = False
        self._blocked = False
        self._error: AttemptError = "connection_error"
        self._response: Response | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._handshaking = True
        self._decrypt(self._tls, b"")
        while self._handshaking and not self.closed:
            await self._change()
        if self._handshaking:
            raise Failure("tls_error")

    async def exchange(self, message: bytes, response: Response) -> bool:
        """Returns whether the connection can be used again. Raises Failure if it ends early."""
        self._response = response
        sent_bytes = 0
        # A receiver may answer before it has read. A refusal ends the upload; a 2xx must not,
        # or a body that was cut short would count as delivered.
        while not self.closed and (not response.done or response.successful):
            if not self._blocked and sent_bytes < len(message):
                self._write(message[sent_bytes : sent_bytes + _PIECE_BYTES])
                sent_bytes += _PIECE_BYTES
            elif self._blocked or not response.done:
                await self._change()
            else:
                break
        self._response = None
        if self.closed:
            response.feed_eof()
            if not response.done:
                raise Failure(self._error)
            return False
        return response.keep_alive and not self._blocked and sent_bytes >= len(message)

    def is_quiet(self) -> bool:
        """False if bytes or a close have arrived that the event loop has not seen yet."""
        poll = select.poll()
        poll.register(self._fileno, select.POLLIN)
        return not self._transport.is_closing() and not poll.poll(0)

    def close(self) -> None:
        """At once: the end of TLS is announced, but no reply to that is waited for."""
        if not self.closed:
            self.closed = True
            if self._tls:
                with suppress(ssl.SSLError):
                    self._tls.unwrap()
                self._flush_tls()
            self._transport.abort()
            self._wake()
            if self.on_close:
                self.on_close(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._fileno: int = transport.get_extra_info("socket").fileno()
        # With no allowance, `_blocked` means exactly that some bytes have not left yet.
        self._transport.set_write_buffer_limits(0)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._tls is None:
            self._receive(data)
            return
        for start in range(0, len(data), _PIECE_BYTES):
            self._decrypt(self._tls, data[start : start + _PIECE_BYTES])

    def _receive(self, data: bytes) -> None:
        if self._response is None or not data:
            # Bytes that nobody asked for must not pass for the next response.
            self.close()
            return
        self._response.feed(data)
        if self._response.done:
            self._wake()

    def _decrypt(self, tls: ssl.SSLObject, data: bytes) -> None:
        self._incoming.write(data)
        try:
            if self._handshaking:
                tls.do_handshake()
                self._handshaking = False
                self._wake()
            while self._incoming.pending and not self.closed:
                self._receive(tls.read(_PIECE_BYTES))
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError:
            self._error = "tls_error"
            self.close()
        self._flush_tls()

    def _flush_tls(self) -> None:
        if self._outgoing.pending and not self._transport.is_closing():
            self._transport.write(self._outgoing.read())

    def _write(self, data: bytes) -> None:
        if self._transport.is_closing():
            self.close()
        elif self._tls is None:
            self._transport.write(data)
        else:
            self._tls.write(data)
            self._flush_tls()

    def _change(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
