"""Writes a response as bytes."""

from collections.abc import Iterable
from http import HTTPStatus

import msgspec

from pombo.domain.refusal import Refusal
from pombo.models import Problem

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
CLOSE = (b"connection", b"close")

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


def encode_head(status: int, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    status_line = b"HTTP/1.1 %d %b" % (status, _PHRASES.get(status, b""))
    lines = [status_line, *map(b": ".join, headers), b"\r\n"]
    head = b"\r\n".join(lines)
    if not head.count(b"\r") == head.count(b"\n") == len(lines):
        raise ValueError("a response header holds a line break")
    return head


def encode_chunk(content: bytes, last: bool) -> bytes:
    chunk = b"%x\r\n%b\r\n" % (len(content), content) if content else b""
    return chunk + b"0\r\n\r\n" if last else chunk


def encode_refusal(refusal: Refusal, date: bytes) -> bytes:
    """The server's own last answer on a connection, in the shape of the API's errors."""
    status = refusal.status
    body = msgspec.json.encode(
        Problem(HTTPStatus(status).phrase, status, refusal.code, refusal.detail)
    )
    headers = [
        (b"content-type", b"application/problem+json"),
        (b"content-length", b"%d" % len(body)),
        (b"date", date),
        CLOSE,
    ]
    if status == HTTPStatus.UNSUPPORTED_MEDIA_TYPE:
        headers.append((b"accept-encoding", b"identity"))
    return encode_head(status, headers) + body
