"""One request and its answer, as an ASGI app sees them."""

import asyncio
from typing import TYPE_CHECKING

import structlog
from starlette.types import ASGIApp, Message

from pombo.domain.refusal import BrokenOff, Refusal
from pombo.server.http.limits import SKIPPED_BODY_BYTES
from pombo.server.http.request import ChunkedBody, Request
from pombo.server.http.response import CLOSE, CONTINUE, encode_chunk, encode_head

if TYPE_CHECKING:
    from pombo.server.http.connection import Connection

_ASGI = {"version": "3.0", "spec_version": "2.3"}
_WITHOUT_CONTENT = (204, 304)

log = structlog.get_logger()


class Exchange:
    def __init__(self, connection: "Connection", request: Request) -> None:
        self.request = request
        self.content = bytearray()  # What has come of the body, until the app takes it.
        self.awaiting_body = False
        self.answering = False  # Whether any of the answer has been written.
        self._connection = connection
        self._over = False  # The answer is complete, or nobody is left to read it.
        self._body_taken = False
        self._start: Message = {}
        self._chunked = False
        self._changed: asyncio.Event | None = None  # Most requests never wait, and need none.
        self._hurry: asyncio.Future[None] | None = None

    async def run(self, app: ASGIApp) -> None:
        request = self.request
        scope = {
            "type": "http",
            "asgi": _ASGI,
            "http_version": request.version,
            "method": request.method,
            "scheme": "http",
            "root_path": "",
            "path": request.path,
            "raw_path": request.raw_path,
            "query_string": request.query,
            "headers": request.headers,
            "client": self._connection.peer,
            "server": self._connection.address,
            "pombo.hurry": self.hurry,
        }
        try:
            await app(scope, self._receive, self._send)
        except BrokenOff as why:
            log.warning("answer broken off", why=str(why))
        except Exception:
            log.exception("request failed", method=request.method)
        finally:
            if not self._over:
                failure = Refusal("internal_error", "Something failed. See Pombo's log.")
                self._connection.refuse(failure)

    def hurry(self) -> asyncio.Future[None]:
        """For an app that waits on purpose. It is done once the client or the server is leaving."""
        self._hurry = self._hurry or asyncio.Future()
        return self._hurry

    def urge(self) -> None:
        if not self.hurry().done():
            self.hurry().set_result(None)

    def wake(self) -> None:
        if self._changed:
            self._changed.set()

    def end(self) -> None:
        """From now on the app is told that the client has gone, and what it sends is dropped."""
        self._over = True
        self.wake()

    async def _change(self) -> None:
        self._changed = self._changed or asyncio.Event()
        self._changed.clear()
        await self._changed.wait()

    async def _receive(self) -> Message:
        request = self.request
        if request.expects_continue and not (self.answering or self._over):
            request.expects_continue = False
            self._connection.transport.write(CONTINUE)
        while not self._over:
            if self.content or (request.body.complete and not self._body_taken):
                content, self._body_taken = bytes(self.content), request.body.complete
                self.content.clear()
                self._connection.pace_reading()
                return {"type": "http.request", "body": content, "more_body": not self._body_taken}
            self.awaiting_body = not request.body.complete
            try:
                await self._change()
            finally:
                self.awaiting_body = False
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message  # It goes out with the body, which saves a packet.
            return
        while self._connection.backed_up and not self._over:
            await self._change()
        if self._over or self._connection.transport.is_closing():
            return self.end()
        content, last = message.get("body", b""), not message.get("more_body")
        head = b"" if self.answering else self._head(len(content) if last else None)
        if self.request.method == "HEAD" or self._start["status"] in _WITHOUT_CONTENT:
            content = b""
        elif self._chunked:
            content = encode_chunk(content, last)
        self.answering = True
        self._connection.transport.write(head + content)
        if last:
            self.end()
            self._connection.answered(self.request)

    def _head(self, size: int | None) -> bytes:
        request, status = self.request, self._start["status"]
        headers = [*self._start.get("headers", ()), (b"date", self._connection.server.date)]
        if status not in _WITHOUT_CONTENT and b"content-length" not in dict(headers):
            if size is not None:
                headers.append((b"content-length", b"%d" % size))
            elif request.version == "1.1":  # For an older client, closing marks the end.
                headers.append((b"transfer-encoding", b"chunked"))
                self._chunked = True
        if self._connection.server.shedding or not self._can_reach_next_request():
            request.keep_alive = False
        if not request.keep_alive:
            headers.append(CLOSE)
        return encode_head(status, headers)

    def _can_reach_next_request(self) -> bool:
        body = self.request.body
        if isinstance(body, ChunkedBody):
            return body.complete and not body.overrun
        # A client that still waits for "100 Continue" may or may not send its body.
        skippable = body.missing <= SKIPPED_BODY_BYTES and not self.request.expects_continue
        return body.complete or skippable
