"""Reads one HTTP response from the bytes it is fed, keeping a bounded part of it. No I/O."""

import httptools

from pombo.models import AttemptError

EXCERPT_BYTES = 1024
MAX_HEAD_BYTES = 64 * 1024
# Sent in chunks of one byte, each byte of a body takes six on the wire.
_WIRE_BYTES_PER_BODY_BYTE = 6
_FEED_BYTES = 16 * 1024


class _Stop(Exception):
    """Raised in a callback, which is the only way to halt the parser in mid-buffer."""


class Response:
    """Once `done`, nothing changes it. The `on_` methods are the parser's callbacks."""

    # Class-level defaults, because setting each on every response is a measurable cost.
    status_code: int | None = None
    error: AttemptError | None = None
    cause: str | None = None  # See `rules/causes.py`. A redirect has a cause and no error.
    excerpt = b""
    retry_after: str | None = None
    challenge_answer = ""
    wire_bytes = 0
    done = False
    oversized = False
    keep_alive = False
    _body_bytes = 0
    _has_length = False

    def __init__(self, max_body_bytes: int, *, head_only: bool = False) -> None:
        self._max_body_bytes = max_body_bytes
        self._head_only = head_only
        self._parser = httptools.HttpResponseParser(self)
        # Small hand-made servers end lines with a bare LF, which RFC 9112 lets a client accept.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)

    @property
    def successful(self) -> bool:
        return self.error is None and 200 <= (self.status_code or 0) < 300

    def feed(self, data: bytes) -> None:
        for start in range(0, len(data), _FEED_BYTES):
            if self.done:
                self.keep_alive = False
                return
            piece = data[start : start + _FEED_BYTES]
            self.wire_bytes += len(piece)
            try:
                self._parser.feed_data(piece)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                self.keep_alive = False
                self.fail("invalid_response")
            # One bound for headers, interim responses, chunk extensions and trailers.
            if self.wire_bytes > MAX_HEAD_BYTES + _WIRE_BYTES_PER_BODY_BYTE * self._body_bytes:
                self.fail("invalid_response")

    def feed_eof(self) -> None:
        """The connection ended. That completes a body with no stated length, and no other."""
        if self.status_code is not None and not self._has_length:
            self.done = True

    def fail(self, error: AttemptError, cause: str | None = None) -> None:
        if not self.done:
            self.error, self.cause = error, cause
            self.done = True

    def close(self) -> None:
        """Breaks the cycle with the parser, which would otherwise wait for the collector."""
        self.done = True
        del self._parser

    def on_message_begin(self) -> None:
        if self.done:
            raise _Stop
        # What an interim response said does not hold for the final one.
        self.retry_after, self.challenge_answer, self._has_length = None, "", False

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status_code is not None:
            return  # A trailer.
        match name.lower():
            case b"content-length":
                self._has_length = True
            case b"transfer-encoding":
                self._has_length = value.strip().lower().endswith(b"chunked")
            case b"retry-after":
                self.retry_after = value.strip().decode("latin-1")
            case b"webhook-challenge-response":
                self.challenge_answer = value.strip().decode("latin-1")

    def on_headers_complete(self) -> None:
        status_code = self._parser.get_status_code()
        if status_code < 100:
            raise _Stop
        if status_code >= 200 or status_code == 101:
            self.status_code = status_code
            # After a 101, or a proxy's answer to CONNECT, what follows is not HTTP.
            if self._head_only or status_code == 101:
                self.done = True
                raise _Stop

    def on_body(self, body: bytes) -> None:
        self.excerpt += body[: EXCERPT_BYTES - len(self.excerpt)]
        self._body_bytes += len(body)
        if self._body_bytes > self._max_body_bytes:
            self.oversized = self.done = True
            raise _Stop

    def on_message_complete(self) -> None:
        if self.status_code is not None:
            self.done = True
            self.keep_alive = self._parser.should_keep_alive()
