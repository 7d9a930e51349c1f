"""A request's bytes, and the reading of its answer. No I/O."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import httptools

from pombo.client.request import Request
from pombo.client.wire.base import Access, Answer, Unanswered, query_of


class Server:
    def __init__(self, access: Access) -> None:
        parts = urlsplit(access.url)
        if not parts.hostname:
            raise ValueError("The server's URL has no host.")
        self.host = parts.hostname
        self.tls = access.tls_context() if parts.scheme == "https" else None
        self.port = parts.port or (443 if self.tls else 80)
        if self.tls:
            self.tls.set_alpn_protocols(["http/1.1"])
        self._root = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self._headers = (
            f"Host: {parts.netloc}\r\n"
            f"Authorization: Bearer {access.api_key}\r\n"
            "User-Agent: pombo-python\r\n"
            "Accept: */*\r\n"
            "Accept-Encoding: identity\r\n"
        )

    def encode(self, request: Request[Any]) -> bytes:
        target, body = self._root + request.path, request.body or b""
        if request.query and (query := query_of(request)):
            target += f"?{urlencode(query, doseq=True)}"
        head = f"{request.method} {target} HTTP/1.1\r\n{self._headers}"
        if body:
            head += "Content-Type: application/json\r\n"
        if body or request.method in ("POST", "PUT", "PATCH"):
            head += f"Content-Length: {len(body)}\r\n"
        return f"{head}\r\n".encode() + body


class AnswerReader:
    """Feed it what arrives until it gives the answer. The `on_` methods are called by httptools."""

    def __init__(self) -> None:
        self.keep_alive = False
        self._answer: Answer | None = None
        self._parser = httptools.HttpResponseParser(self)
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._status = 0

    def feed(self, data: bytes) -> Answer | None:
        """No data means that the server has closed the connection."""
        if not data:
            has_length = self._headers.keys() & {b"content-length", b"transfer-encoding"}
            if self._status < 200 or has_length:
                raise ConnectionError("The server closed the connection before it had answered")
            return self._whole()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConnectionError("The answer is not HTTP") from None
        if self._answer:
            del self._parser  # It refers to this reader, so neither would be freed at once.
        return self._answer

    def on_message_begin(self) -> None:
        if self._answer:
            raise ConnectionError("The server answered twice")
        self._headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._status >= 200:  # A 1xx is followed by the real answer.
            self.keep_alive = self._parser.should_keep_alive()
            self._answer = self._whole()

    def _whole(self) -> Answer:
        retry_after = self._headers.get(b"retry-after", b"").decode("latin-1").strip()
        return Answer(self._status, retry_after, b"".join(self._chunks))


def unanswered(error: OSError, maybe_sent: bool) -> Unanswered:
    return Unanswered(error, isinstance(error, TimeoutError), maybe_sent)
