"""Reads a response that breaks HTTP's rules, as curl would. No I/O.

httptools is fast, but its leniency options do not reach as far as curl does. So `Response` gives
this parser what httptools has refused.
"""

import re
from collections.abc import Generator
from typing import Protocol

_STATUS_LINE = re.compile(rb"HTTP/\S*+[ \t]++([1-9]\d\d)", re.IGNORECASE)
# As in curl, a line that starts with a CR counts as empty.
_EMPTY_LINE = re.compile(rb"\n(?:\r.*+)?\n")
# The headers that `Response` uses. A folded value goes on in lines that start with a space.
_HEADER = re.compile(
    rb"\n(content-length|transfer-encoding|location|retry-after|webhook-challenge-response)"
    rb":(.*+(?:\n[ \t].*+)*+)",
    re.IGNORECASE,
)
_LENGTH = re.compile(rb"\+?0*(\d{1,18})(?!\d)")
_CHUNK_SIZE = re.compile(rb"[0-9A-Fa-f]+")


class Unreadable(Exception):
    """Its one argument is a code from `domain/causes.py`."""


class Listener(Protocol):
    """Is called with each part of the response. It can stop the parser by raising."""

    def on_message_begin(self) -> None: ...

    def on_status_code(self, status_code: int) -> None: ...

    def on_header(self, name: bytes, value: bytes) -> None: ...

    def on_body(self, body: bytes) -> None: ...


class LenientParser:
    """Its private methods are generators, which yield whenever they need more bytes."""

    def __init__(self, listener: Listener, *, head_only: bool) -> None:
        self.done = False
        self._listener = listener
        self._buffer = bytearray()
        self._closed = False
        self._reading = self._read_response(head_only)

    def feed(self, data: bytes) -> None:
        self._buffer += data
        next(self._reading, None)

    def feed_eof(self) -> None:
        self._closed = True
        next(self._reading, None)

    def _read_response(self, head_only: bool) -> Generator[None, None, None]:
        status_code = 100
        while status_code < 200 and status_code != 101:
            status_code = yield from self._read_status()
            head = yield from self._read_to_empty_line(or_close=True)
        codings, length = b"", None
        for name, folded in _HEADER.findall(head):
            value = b" ".join(folded.split())
            self._listener.on_header(name, value)
            if name.lower() == b"transfer-encoding":
                codings += value.lower() + b","
            elif name.lower() == b"content-length":
                length = _LENGTH.match(value)
        if not (head_only or self._closed or status_code in (101, 204, 304)):
            if b"chunked" in codings:
                yield from self._read_chunks()
            elif length:
                # With a Transfer-Encoding such as `identity`, curl accepts a body that ends early.
                yield from self._read_body(int(length[1]), or_close=bool(codings))
            else:
                yield from self._read_until_closed()
        self.done = True

    def _read_status(self) -> Generator[None, None, int]:
        line = b""
        while not line:
            while len(self._buffer) < len(b"HTTP/"):
                yield
            # Another protocol may never send a line break, so the start is judged at once.
            if self._buffer[:1].isspace():
                self._buffer = self._buffer.lstrip()
            elif self._buffer[:5].upper() == b"HTTP/":
                line = yield from self._read_line()
            else:
                raise Unreadable("not_http")
        if not (status := _STATUS_LINE.match(line)):
            raise Unreadable("not_http")
        self._listener.on_message_begin()
        self._listener.on_status_code(int(status[1]))
        return int(status[1])

    def _read_chunks(self) -> Generator[None, None, None]:
        while size := _CHUNK_SIZE.match((yield from self._read_line())):
            if int(size[0], 16) == 0:
                yield from self._read_to_empty_line(or_close=False)
                return
            yield from self._read_body(int(size[0], 16))
            if (yield from self._read_line()).strip(b"\r\n"):
                break
        raise Unreadable("bad_chunk")

    def _read_body(self, length: int, *, or_close: bool = False) -> Generator[None, None, None]:
        while length:
            while not self._buffer:
                if or_close and self._closed:
                    return
                yield
            piece = self._take(min(length, len(self._buffer)))
            length -= len(piece)
            self._listener.on_body(piece)

    def _read_until_closed(self) -> Generator[None, None, None]:
        while not self._closed:
            self._listener.on_body(self._take(len(self._buffer)))
            yield

    def _read_line(self) -> Generator[None, None, bytes]:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            yield
        return self._take(end + 1)

    def _read_to_empty_line(self, *, or_close: bool) -> Generator[None, None, bytes]:
        """Headers or trailers, each with a line break before it."""
        self._buffer[:0] = b"\n"
        last_break = 0
        while not (empty_line := _EMPTY_LINE.search(self._buffer, last_break)):
            last_break = self._buffer.rfind(b"\n")
            # A head that comes a byte at a time is searched once for each line, not each byte.
            while self._buffer.find(b"\n", last_break + 1) < 0:
                if or_close and self._closed:
                    # The simplest servers print a status line and hang up.
                    return self._take(last_break)
                yield
        return self._take(empty_line.end())

    def _take(self, length: int) -> bytes:
        taken = bytes(self._buffer[:length])
        del self._buffer[:length]
        return taken
