"""Reads a request from bytes. llhttp, through httptools, judges the syntax."""

from urllib.parse import unquote

import httptools

from pombo.domain.refusal import Refusal
from pombo.server.http.limits import MAX_HEAD_BYTES, MAX_HEADERS, MAX_URL_BYTES

_CHUNKED_HEAD = b"POST / HTTP/1.1\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n"


def _malformed(reason: object) -> Refusal:
    return Refusal("malformed_request", f"This is not a valid HTTP/1.1 request: {reason}.")


def _head_too_large() -> Refusal:
    limit = f"{MAX_HEADERS} headers, and {MAX_HEAD_BYTES // 1024} KiB with its URL,"
    return Refusal("headers_too_large", f"A request can have {limit} at most.")


class Head:
    """A request's line and headers, or as much of them as has come. Raises Refusal."""

    def __init__(self, text: bytes) -> None:
        self.url = b""
        self.headers: list[tuple[bytes, bytes]] = []
        parser = httptools.HttpRequestParser(self)
        try:
            parser.feed_data(text[:MAX_HEAD_BYTES])
        except httptools.HttpParserUpgrade:
            pass  # A server may ignore an offer of another protocol, and this one does.
        except httptools.HttpParserError as error:
            raise _malformed(error) from None
        if len(self.url) > MAX_URL_BYTES:
            raise Refusal("url_too_long", f"A URL can be {MAX_URL_BYTES // 1024} KiB at most.")
        if len(text) > MAX_HEAD_BYTES or len(self.headers) > MAX_HEADERS:
            raise _head_too_large()
        self.method = parser.get_method().decode()
        self.version = parser.get_http_version()

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))


class SizedBody:
    """A body whose length was announced."""

    def __init__(self, size: int) -> None:
        self.missing = size
        self.complete = not size

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """Split the data into this body's content and what follows the body."""
        content = data[: self.missing]
        self.missing -= len(content)
        self.complete = not self.missing
        return content, data[len(content) :]


class ChunkedBody:
    """A body in chunks. Its parser has no callback for trailers, so they are never stored."""

    def __init__(self) -> None:
        self.complete = False
        self.overrun = False  # The client sent another request behind this one, which is lost.
        self._content = bytearray()
        self.on_body = self._content.extend
        # The request's own parser would skip the body if the head had an `Upgrade` header.
        self._parser = httptools.HttpRequestParser(self)
        self._parser.feed_data(_CHUNKED_HEAD)

    def on_message_complete(self) -> None:
        self.complete = True

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            if not self.complete:
                raise _malformed(error) from None
            self.overrun = True  # httptools does not tell where the body ended.
        content = bytes(self._content)
        self._content.clear()
        return content, b""


class Request(Head):
    """A whole head, and what it says about the body and the connection. Raises Refusal."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        fields = dict(self.headers)
        if len(fields) < len(self.headers):  # A repeated header counts as a list of its values.
            for name in fields:
                fields[name] = b",".join(value for key, value in self.headers if key == name)
        modern = self.version == "1.1"
        if not modern and self.version != "1.0":
            raise _malformed("it is in another version of HTTP")
        if b"," in fields.get(b"host", b"") or (modern and b"host" not in fields):
            raise _malformed("it needs one Host header")
        try:
            url = httptools.parse_url(self.url)
            self.raw_path, self.query = url.path or b"/", url.query or b""
            self.path = unquote(self.raw_path.decode("ascii"))
            self.body = _body_of(fields)
        except (httptools.HttpParserInvalidURLError, ValueError):
            raise _malformed("its URL or its length cannot be read") from None
        self.keep_alive = modern and b"close" not in fields.get(b"connection", b"").lower()
        self.expects_continue = modern and fields.get(b"expect", b"").lower() == b"100-continue"


def _body_of(fields: dict[bytes, bytes]) -> SizedBody | ChunkedBody:
    body: SizedBody | ChunkedBody
    # The parser has already refused a length that is repeated, or that comes with chunks.
    if (framing := fields.get(b"transfer-encoding")) is None:
        body = SizedBody(int(fields.get(b"content-length", 0)))
    elif framing.lower() == b"chunked":
        body = ChunkedBody()
    else:
        raise _malformed("the only Transfer-Encoding that Pombo reads is chunked")
    encoding = fields.get(b"content-encoding")
    if encoding and encoding.lower() != b"identity" and not body.complete:
        name = encoding[:40].decode("ascii", "replace")
        raise Refusal(
            "unsupported_encoding", f"Content-Encoding `{name}` is not supported. Send plain bytes."
        )
    return body
