"""One connection, plain or TLS, that carries one request and its response at a time.

TLS runs on `ssl.SSLObject` rather than on the event loop's TLS transport. That one allocates
256 KiB for each connection, and does not tell when a request has really left the process.
"""

import asyncio
import select
import ssl
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Protocol, cast

from pombo.destinations.webhook.failure import Failure, system_cause, tls_cause
from pombo.models import AttemptError

# The size of a TLS record. OpenSSL's memory buffers never shrink, so they are fed in such pieces.
_PIECE_BYTES = 16 * 1024
# Far more than a handshake holds: OpenSSL takes a certificate chain of 100 KiB at most.
_MAX_UNREAD_BYTES = 256 * 1024
# A TLS server's first record is an alert or a handshake message (RFC 8446, section 5.1).
_FIRST_RECORD_TYPES = (21, 22)
# A renegotiation takes two replies from the client: its hello, and then its keys. Each costs CPU,
# so a server gets one renegotiation for a request and none while the connection is idle. The same
# allowance bounds a TLS 1.3 server's requests for a certificate, which take one reply each.
_REPLIES_PER_REQUEST = 2


class Reader(Protocol):
    """Takes the bytes of one answer. For HTTP it is a `Response`."""

    done: bool
    keep_alive: bool
    wire_bytes: int

    @property
    def successful(self) -> bool: ...

    def feed(self, data: bytes) -> None: ...

    def feed_eof(self) -> None: ...


class Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.closed = False
        self.uploading = False  # Part of the current request has not left the process.
        self.resumed = False  # The handshake resumed an earlier TLS session.
        self.on_first_answer: Callable[[ssl.SSLObject], None] | None = None
        self.on_close: Callable[[Connection], None] | None = None
        self._tls: ssl.SSLObject | None = None
        self._unread: bytearray | None = None  # What has arrived, during the first handshake.
        self._blocked = False
        self._idle = False
        self._replies = 0  # Our replies to handshake messages that came after the first handshake.
        self._failure: tuple[AttemptError, str] | None = None
        self._response: Reader | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def renegotiated(self) -> bool:
        """Whether the server reopened the handshake during the latest request."""
        return self._replies > 0

    async def start_tls(
        self, context: ssl.SSLContext, host: str, session: ssl.SSLSession | None, threads: Executor
    ) -> None:
        """OpenSSL releases the GIL, so `threads` check the server's keys and certificates."""
        loop = asyncio.get_running_loop()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(self._incoming, self._outgoing, False, host, session)
        self._idle = False  # A proxy's answer to CONNECT came before this.
        # A thread may be using `tls` and its buffers, so the loop's callbacks must not touch them.
        # Until `self._tls` is set, they only add what arrives to `unread`.
        unread = self._unread = bytearray()
        greeted = False
        try:
            complete = _advance_handshake(tls)  # The hello is not worth a trip to a thread.
            while not complete:
                self._flush_tls()
                while not (unread or self.closed):
                    await self._change()
                if not unread:
                    raise Failure("tls_error", self._failure[1] if self._failure else "tls_closed")
                if not greeted and unread[0] not in _FIRST_RECORD_TYPES:
                    raise Failure("tls_error", "not_tls")
                greeted = True
                self._incoming.write(unread[:_PIECE_BYTES])
                del unread[:_PIECE_BYTES]
                complete = await loop.run_in_executor(threads, _advance_handshake, tls)
        except ssl.SSLError as error:
            self._flush_tls()  # The alert that tells the server why.
            raise Failure("tls_error", tls_cause(error)) from None
        if self.closed:
            raise Failure("tls_error", self._failure[1] if self._failure else "tls_closed")
        self._tls, self._unread, self.resumed = tls, None, bool(tls.session_reused)
        self._flush_tls()
        if unread or self._incoming.pending:
            self._decrypt(tls, bytes(unread))

    async def exchange(self, message: bytes, response: Reader) -> bool:
        """Returns whether the connection can be used again. Raises Failure if it ends early."""
        self._response = response
        if self._idle:
            self._idle, self._replies = False, 0
        sent_bytes = 0
        # A receiver may answer before it has read. A refusal ends the upload; a 2xx must not,
        # or a body that was cut short would count as delivered.
        while not self.closed and (not response.done or response.successful):
            self.uploading = self._blocked or sent_bytes < len(message)
            if self.uploading and not self._blocked and not self._renegotiating():
                self._write(message[sent_bytes : sent_bytes + _PIECE_BYTES])
                sent_bytes += _PIECE_BYTES
            elif self.uploading or not response.done:
                await self._change()
            else:
                break
        self._response, self._idle = None, True
        if self.on_first_answer and self._tls and response.wire_bytes and not self._failure:
            # A renegotiation that is not finished has a session whose certificate is not checked.
            if not self.renegotiated:
                self.on_first_answer(self._tls)
            self.on_first_answer = None
        if self.closed:
            response.feed_eof()
            if not response.done:
                cause = "closed_during_answer" if response.wire_bytes else "closed_without_answer"
                raise Failure(*self._failure or ("connection_error", cause))
            return False
        if self._renegotiating():
            return False
        return response.keep_alive and not self._blocked and sent_bytes >= len(message)

    def is_quiet(self) -> bool:
        """False if bytes or a close have arrived that the event loop has not seen yet."""
        poll = select.poll()
        poll.register(self._fileno, select.POLLIN)
        return not self._transport.is_closing() and not poll.poll(0)

    def close(self) -> None:
        """Closes at once. It announces the end of TLS, but does not wait for the reply."""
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
        # With a limit of zero, `_blocked` is true exactly while some bytes have not left yet.
        self._transport.set_write_buffer_limits(0)

    def connection_lost(self, exc: Exception | None) -> None:
        if exc:
            self._fail("connection_error", system_cause(exc))
        self.close()

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._tls:
            for start in range(0, len(data), _PIECE_BYTES):
                self._decrypt(self._tls, data[start : start + _PIECE_BYTES])
        elif self._unread is None:
            self._receive(data)
        else:
            self._unread += data
            if len(self._unread) > _MAX_UNREAD_BYTES:
                self._fail("tls_error", "tls_failed excessive message size")
            self._wake()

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
            while self._incoming.pending and not self.closed:
                self._receive(tls.read(_PIECE_BYTES))
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self.close()
        except ssl.SSLError as error:
            self._fail("tls_error", tls_cause(error))
        if self._outgoing.pending and not self.closed:
            self._count_reply()
        self._flush_tls()
        if self.uploading:
            self._wake()  # It may be waiting for a renegotiation to end.

    def _count_reply(self) -> None:
        """Reading made OpenSSL want to write, so the server has reopened the handshake."""
        self._replies += 1
        if self._idle or self._replies > _REPLIES_PER_REQUEST:
            self._outgoing.read()  # The reply is thrown away.
            self._fail("tls_error", "tls_renegotiated")

    def _renegotiating(self) -> bool:
        # Python reports no version while a handshake is under way.
        return self._tls is not None and self._tls.version() is None

    def _fail(self, error: AttemptError, cause: str) -> None:
        if not self.closed:
            self._failure = error, cause
            self.close()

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


def _advance_handshake(tls: ssl.SSLObject) -> bool:
    """Returns whether it is complete."""
    try:
        tls.do_handshake()
    except ssl.SSLWantReadError:
        return False
    return True
