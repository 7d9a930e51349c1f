"""Requests through httpx, for proxies, other transports and the rest of its options."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager
from typing import Any

import httpx

from pombo.client.request import Request
from pombo.client.wire.base import Access, Answer, Unanswered, query_of

_NOTHING_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Httpx:
    def __init__(self, access: Access) -> None:
        self._http = httpx.Client(**client_options(access))

    def send(self, request: Request[Any]) -> Answer:
        with _failures():
            return _answer(self._http.send(_build(self._http, request)))

    def stream(self, request: Request[Any]) -> Iterator[Answer]:
        """A success as one answer for each piece that arrives, or a refusal whole."""
        with (
            _failures(),
            closing(self._http.send(_build(self._http, request), stream=True)) as response,
        ):
            if not response.is_success:
                response.read()
                yield _answer(response)
            for piece in response.iter_bytes():
                yield Answer(response.status_code, "", piece)

    def close(self) -> None:
        self._http.close()


class AsyncHttpx:
    def __init__(self, access: Access) -> None:
        self._http = httpx.AsyncClient(**client_options(access))

    async def send(self, request: Request[Any]) -> Answer:
        with _failures():
            return _answer(await self._http.send(_build(self._http, request)))

    async def stream(self, request: Request[Any]) -> AsyncIterator[Answer]:
        with _failures():
            response = await self._http.send(_build(self._http, request), stream=True)
            async with aclosing(response):
                if not response.is_success:
                    await response.aread()
                    yield _answer(response)
                async for piece in response.aiter_bytes():
                    yield Answer(response.status_code, "", piece)

    async def close(self) -> None:
        await self._http.aclose()


def client_options(access: Access) -> dict[str, Any]:
    options = {"base_url": access.url, "timeout": access.timeout_s} | access.options
    authorization = f"Bearer {access.api_key}".encode()
    options["headers"] = {**access.options.get("headers", {}), "Authorization": authorization}
    if options.get("verify", True) is True:
        options["verify"] = access.tls_context()
    return options


def _build(http: httpx.Client | httpx.AsyncClient, request: Request[Any]) -> httpx.Request:
    return http.build_request(
        request.method,
        request.path,
        params=query_of(request) or None,
        content=request.body,
        headers=None if request.body is None else {"Content-Type": "application/json"},
    )


def _answer(response: httpx.Response) -> Answer:
    return Answer(response.status_code, response.headers.get("retry-after", ""), response.content)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        timed_out = isinstance(error, httpx.TimeoutException)
        raise Unanswered(error, timed_out, not isinstance(error, _NOTHING_SENT)) from error
