"""One client's connection: its requests one at a time, and how long it may keep us waiting."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from pombo.domain.refusal import Refusal
from pombo.server.http import limits
from pombo.server.http.exchange import Exchange
from pombo.server.http.request import ChunkedBody, Head, Request, SizedBody
from pombo.server.http.response import encode_refusal

if TYPE_CHECKING:
    from pombo.server.http.server import Server

_END_OF_HEAD = b"\r\n\r\n"


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, server: "Server", peer: tuple[str, int], address: tuple[str, int]) -> None:
        self.server, self.peer, self.address = server, peer, address
        self.backed_up = False  # The write buffer is full, because the client reads slowly.
        self._input = b""  # Received, and not yet given to a request.
        self._exchange: Exchange | None = None
        self._body: SizedBody | ChunkedBody = SizedBody(0)  # The body of the latest request.
        self._reading = True
        self._closing = False  # No more requests will be served.
        self._idle = False  # A request has been answered, and no other has begun.
        self._head_checked = False
        self._waited_s = 0.0  # Time spent waiting for the client since it last made progress.
        self._progress_bytes = 0
        self._unsent_bytes = 0  # The size of the write buffer at the last tick.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.server.connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._stop_serving()
        self.server.forget(self)

    def data_received(self, data: bytes) -> None:
        if not self._closing:
            self._input += data
            self._advance()

    def eof_received(self) -> bool:
        """A client that has sent a whole request may close its side and still read the answer."""
        if self._exchange and self._body.complete:
            self._exchange.request.keep_alive = False
            self._exchange.urge()  # It may also have gone altogether, which looks the same.
            return True
        self._stop_serving()
        return False

    def pause_writing(self) -> None:
        self.backed_up = True

    def resume_writing(self) -> None:
        self.backed_up = False
        if self._exchange:
            self._exchange.wake()
        else:
            self._advance()

    def _advance(self) -> None:
        try:
            while self._input:
                if not self._body.complete:
                    self._read_body()
                elif self._exchange or self.backed_up or not self._read_head():
                    break
        except Refusal as refusal:
            self.refuse(refusal)
        self.pace_reading()

    def _read_head(self) -> bool:
        """Start the app on the next request, if all of its head has come."""
        if self._idle:
            self._idle, self._waited_s = False, 0
        self._input = text = self._input.lstrip(b"\r\n")
        end = text.find(_END_OF_HEAD, 0, limits.MAX_HEAD_BYTES)
        if end < 0:
            # Parsing the first piece refuses at once a client that speaks TLS or anything else.
            if not self._head_checked or len(text) > limits.MAX_HEAD_BYTES:
                self._head_checked = True
                Head(text)
            return False
        end += len(_END_OF_HEAD)
        request = Request(text[:end])
        self._input, self._body = text[end:], request.body
        self._head_checked, self._waited_s = False, 0
        self._exchange = Exchange(self, request)
        self.server.start(self._exchange.run(self.server.app))
        return True

    def _read_body(self) -> None:
        content, self._input = self._body.feed(self._input)
        self._progress_bytes += len(content)
        if self._progress_bytes >= limits.PROGRESS_BYTES:
            self._progress_bytes, self._waited_s = 0, 0
        if self._exchange:  # Otherwise the app has answered without reading it.
            self._exchange.content += content
            self._exchange.wake()

    def pace_reading(self) -> None:
        """Leave in the socket whatever the app is not ready for, such as pipelined requests."""
        if self._exchange:
            wanted = not self._input and len(self._exchange.content) < limits.BUFFERED_BODY_BYTES
        else:
            wanted = not (self._input and self.backed_up)
        if wanted != self._reading and not self.transport.is_closing():
            self._reading = wanted
            if wanted:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()

    def answered(self, request: Request) -> None:
        self._exchange, self._waited_s = None, 0
        if request.keep_alive and not self.server.stopping:
            self._idle = True
            self._advance()
        elif self._body.complete and not self._input:
            self.close()
        else:
            self._close_gently()

    def refuse(self, refusal: Refusal) -> None:
        """Answer in the app's place, and end the connection."""
        if self.transport.is_closing() or (self._exchange and self._exchange.answering):
            self.abort()
        else:
            self.transport.write(encode_refusal(refusal, self.server.date))
            self._close_gently()

    def _close_gently(self) -> None:
        """Drop what the client still sends, until it closes too or its time is up.

        Closing a socket that has unread input resets it, and the client could lose the answer.
        """
        if self.server.stopping:
            return self.close()
        self._stop_serving()
        self._waited_s = 0
        self.pace_reading()
        with suppress(OSError):  # The client has reset the connection already.
            self.transport.write_eof()

    def close(self) -> None:
        self._stop_serving()
        self.transport.close()

    def abort(self) -> None:
        self._stop_serving()
        self.transport.abort()

    def close_unless_serving(self) -> None:
        if self._exchange is None:
            self.close()
        else:
            self._exchange.urge()

    def _stop_serving(self) -> None:
        if self._exchange:
            self._exchange.end()
            self._exchange.urge()
        self._exchange, self._input, self._closing, self._idle = None, b"", True, False

    def tick(self, elapsed_s: float, full: bool) -> None:
        """Count the time spent waiting for the client, and end the connection if it is too long."""
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent_bytes:
            self._unsent_bytes, self._waited_s = unsent, 0
        if self._exchange and not (unsent or self._exchange.awaiting_body):
            return  # The client is waiting for the app, so this time is not held against it.
        self._waited_s += elapsed_s
        idle = self._idle and self._body.complete and not unsent
        patience_s = limits.IDLE_S if idle else limits.PATIENCE_S
        if self._waited_s <= (limits.PATIENCE_WHEN_FULL_S if full else patience_s):
            return
        if unsent:
            return self.abort()
        if self._exchange or self._input:
            self.refuse(Refusal("request_timeout", "The request did not arrive in time."))
        self.close()
