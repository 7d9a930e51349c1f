"""Reads one HTTP response from the bytes it is fed, keeping a bounded part of it. No I/O.

If a 2xx cannot be read its event is sent again, so this accepts all that curl does. httptools reads
an ordinary response. If it refuses one, or the framing is doubtful, `LenientParser` reads it again
from the start. Only httptools can say that a connection is fit to be used again.
"""

from contextlib import suppress

import httptools

from pombo.destinations.webhook.lenient import LenientParser, Unreadable
from pombo.models import AttemptError

# An excerpt is 1 KiB. The rest shows whether the excerpt ends in the middle of a credential.
KEPT_BYTES = 1024 + 256
MAX_HEAD_BYTES = 300 * 1024  # As in curl.
_MAX_RESPONSES = 100  # Counts the interim (1xx) responses and the final one.
# Sent in chunks of one byte, each byte of a body takes six on the wire.
_WIRE_BYTES_PER_BODY_BYTE = 6
_FEED_BYTES = 16 * 1024


class _Stop(Exception):
    """Raised in a callback, which is the only way to halt a parser in mid-buffer."""


class Response:
    """A response being read. Once `done`, nothing changes it. Parsers call the `on_` methods.

    With `status_decides`, a 2xx stands even if the rest of the response never comes. With
    `head_only`, as for a proxy's answer to CONNECT, what follows the head is not read.
    """

    # Class-level defaults, because setting each on every response is a measurable cost.
    kept_bytes = KEPT_BYTES
    status_code: int | None = None
    error: AttemptError | None = None
    cause: str | None = None  # See `domain/causes.py`.
    body_start = b""
    location: bytes | None = None
    retry_after: str | None = None
    challenge_answer = ""
    wire_bytes = 0
    done = False
    oversized = False
    keep_alive = False
    _lenient: LenientParser | None = None
    _responses = 0
    _body_bytes = 0
    _length = b""
    _coding = b""

    def __init__(
        self, max_body_bytes: int, status_decides: bool = False, *, head_only: bool = False
    ) -> None:
        self._max_body_bytes = max_body_bytes
        self._status_decides = status_decides
        self._head_only = head_only
        self._received: list[bytes] = []
        self._parser = httptools.HttpResponseParser(self)

    @property
    def successful(self) -> bool:
        return self.error is None and 200 <= (self.status_code or 0) < 300

    def feed(self, data: bytes) -> None:
        if len(data) > _FEED_BYTES:
            for start in range(0, len(data), _FEED_BYTES):
                self.feed(data[start : start + _FEED_BYTES])
        elif self.done:
            self.keep_alive = False
        else:
            self.wire_bytes += len(data)
            if self._lenient:
                self._feed_leniently(self._lenient, data)
            else:
                self._received.append(data)
                try:
                    self._parser.feed_data(data)
                except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                    self.keep_alive = False
                    self._read_again()
            if self.wire_bytes > _FEED_BYTES:
                self._check_size()

    def feed_eof(self) -> None:
        """The connection ended. That completes a head, or a body with no stated length."""
        if self.status_code is None:
            self._read_again()
        if self._lenient and not self.done:
            self._lenient.feed_eof()
            self.done = self._lenient.done
        elif self.status_code is not None and not (self._length or self._coding):
            self.done = True

    def fail(self, error: AttemptError, cause: str | None = None) -> None:
        if self.status_code is None:
            self._read_again()  # httptools gives no status until it has the whole head.
        if not self.done:
            self.done = True
            if not (self._status_decides and self.successful):
                self.error, self.cause = error, cause

    def close(self) -> None:
        """Breaks the cycles with the parsers, which would otherwise wait for the collector."""
        self.done = True
        self._lenient = None
        del self._parser

    def on_message_begin(self) -> None:
        if self.done:
            raise _Stop
        if self._responses:
            # What an interim response said does not hold for the final one.
            self.location = self.retry_after = None
            self.challenge_answer, self._length, self._coding = "", b"", b""
            if self._responses == _MAX_RESPONSES:
                raise Unreadable("head_too_large")
        self._responses += 1

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status_code is not None and not self._lenient:
            return  # A trailer.
        match name.lower():
            case b"content-length":
                self._length = value
            case b"transfer-encoding":
                self._coding += value + b","
            case b"location":
                self.location = value.strip()
            case b"retry-after":
                self.retry_after = value.strip().decode("latin-1")
            case b"webhook-challenge-response":
                self.challenge_answer = value.strip().decode("latin-1")

    def on_headers_complete(self) -> None:
        """Stops httptools where it might not agree with the server on where the response ends."""
        status_code = self._parser.get_status_code()
        if self._coding and (
            self._coding.lower() != b"chunked," or self._parser.get_http_version() != "1.1"
        ):
            raise _Stop
        # These have no body, but a server that announces one may send it all the same.
        if (status_code < 200 or status_code in (204, 304)) and (
            self._coding or self._length.strip(b"0 ")
        ):
            raise _Stop
        if status_code >= 200 and not self._head_only:
            self.status_code = status_code
        elif status_code not in (100, 102, 103):
            raise _Stop

    def on_status_code(self, status_code: int) -> None:
        if status_code >= 200 or status_code == 101:
            self.status_code = status_code

    def on_body(self, body: bytes) -> None:
        self.body_start += body[: self.kept_bytes - len(self.body_start)]
        self._body_bytes += len(body)
        if self._body_bytes > self._max_body_bytes:
            self.oversized = self.done = True
            raise _Stop

    def on_message_complete(self) -> None:
        if self.status_code is not None:
            self.done = True
            self.keep_alive = self._parser.should_keep_alive()

    def _check_size(self) -> None:
        # One bound for headers, interim responses, chunk extensions and trailers.
        overhead = self.wire_bytes - _WIRE_BYTES_PER_BODY_BYTE * self._body_bytes
        if overhead > MAX_HEAD_BYTES:
            self.fail("invalid_response", "head_too_large")
        elif overhead > _FEED_BYTES:
            self._read_again()  # httptools would make a call for each of thousands of headers.

    def _read_again(self) -> None:
        if self._received and not self.done:
            received, self._received = b"".join(self._received), []
            self.status_code = self.location = self.retry_after = None
            self.body_start = b""
            self._body_bytes = self._responses = 0
            self._lenient = LenientParser(self, head_only=self._head_only)
            self._feed_leniently(self._lenient, received)

    def _feed_leniently(self, parser: LenientParser, data: bytes) -> None:
        try:
            with suppress(_Stop):
                parser.feed(data)
        except Unreadable as unreadable:
            self.fail("invalid_response", unreadable.args[0])
        self.done |= parser.done
