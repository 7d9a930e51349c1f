"""Reading a request's input and writing its answer, straight on ASGI."""

from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Send

from pombo.domain.refusal import Refusal
from pombo.models import Problem

_MAX_ERROR_CHARACTERS = 500
_JSON = (b"content-type", b"application/json")
_PROBLEM = (b"content-type", b"application/problem+json")
_encode = msgspec.json.Encoder().encode


def bearer(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


async def read_body(receive: Receive, headers: dict[bytes, bytes], max_bytes: int) -> bytes:
    """Read the whole body. One whose Content-Length is over the limit is refused unread."""
    if int(headers.get(b"content-length", 0)) > max_bytes:
        raise _too_large(max_bytes)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message["body"])
        size += len(message["body"])
        if size > max_bytes:
            raise _too_large(max_bytes)
        if not message.get("more_body"):
            return b"".join(chunks)


def _too_large(max_bytes: int) -> Refusal:
    size = f"{max_bytes // 2**20} MiB" if max_bytes >= 2**20 else f"{max_bytes // 2**10} KiB"
    return Refusal("too_large", f"This request can be {size} at most.")


@cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(kind).decode


def decode_body(body: bytes | msgspec.Raw, kind: Any) -> Any:
    try:
        return _decoder(kind)(body or b"{}")
    except msgspec.ValidationError as error:
        # It may quote the input.
        detail = Refusal.of_input(error, kind).detail[:_MAX_ERROR_CHARACTERS]
    except msgspec.DecodeError as error:
        detail = f"The body is not valid JSON (no NaN, lone surrogates or BOM): {error}."
    except UnicodeDecodeError:
        detail = "The body is not valid UTF-8."
    except RecursionError:
        detail = "The body is nested too deeply; 200 levels always pass."
    raise Refusal("invalid_request", detail)


def decode_query(query: bytes, kind: Any) -> Any:
    return convert_query(dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)), kind)


def convert_query(fields: dict[str, Any], kind: Any) -> Any:
    for name in fields.keys() & {"since", "until", "after", "before"}:
        # The + of a time's offset arrives as a space, unless it was escaped.
        fields[name] = fields[name].replace(" ", "+")
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal.of_input(error, kind) from None


def problem(refusal: Refusal) -> Problem:
    return Problem(HTTPStatus(refusal.status).phrase, refusal.status, refusal.code, refusal.detail)


async def answer(send: Send, status: int, content: Any, *more: tuple[bytes, bytes]) -> None:
    if content is None:
        await _send(send, status, b"", [])
    else:
        await _send(send, status, _encode(content), [_JSON, *more])


async def refuse(send: Send, refusal: Refusal, *more: tuple[bytes, bytes]) -> None:
    await _send(
        send, refusal.status, _encode(problem(refusal)), [_PROBLEM, *advice(refusal), *more]
    )


def refusal_response(refusal: Refusal) -> Response:
    """The answer that `refuse` sends, as a Response for the routes that Starlette serves."""
    response = Response(_encode(problem(refusal)), refusal.status)
    response.raw_headers += [_PROBLEM, *advice(refusal)]
    return response


def wrong_method(allowed: str) -> Refusal:
    return Refusal("method_not_allowed", f"This route takes {allowed}.")


def advice(refusal: Refusal) -> list[tuple[bytes, bytes]]:
    """The headers that tell a client what to do about a refusal."""
    headers = []
    if refusal.retry_after_s is not None:
        headers.append((b"retry-after", b"%d" % refusal.retry_after_s))
    if refusal.status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    return headers


async def _send(send: Send, status: int, body: bytes, headers: list[tuple[bytes, bytes]]) -> None:
    if body:
        headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
