"""The two clients. They differ only in how they wait; both inherit every call from `Calls`.

httpx and asyncio are imported on first use. Together they take several times as long to load as
the rest of the client, and many processes import a client that they never use.
"""

import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pombo.client.accounts import AccountCalls
from pombo.client.endpoints import EndpointCalls
from pombo.client.events import EventCalls
from pombo.client.methods import AsyncClient, BlockingClient
from pombo.client.oversight import OversightCalls
from pombo.client.request import Pages, Request
from pombo.client.service import ServiceCalls

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")


def _tls_context(trust_env: bool) -> "ssl.SSLContext":
    import ssl

    import httpx

    context = httpx.create_ssl_context(trust_env=trust_env)
    # From Python 3.13 the default refuses an authority made by a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Calls(AccountCalls, EndpointCalls, EventCalls, OversightCalls, ServiceCalls):
    def __init__(
        self, url: str, api_key: str, *, timeout_s: float = 30, retries: int = 5, **options: Any
    ) -> None:
        """`timeout_s` bounds each wait on the network. `options` go to httpx's client."""
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("The server's URL must start with http:// or https://.")
        api_key = api_key.strip()
        # The key is checked here because httpx's own error message would quote it.
        if not api_key or not api_key.isprintable():
            raise ValueError("The API key is empty, or has a control character in it.")
        headers = {**options.pop("headers", {}), "Authorization": f"Bearer {api_key}".encode()}
        self._retries = retries
        if options.get("verify", True) is True:
            options["verify"] = _tls_context(options.get("trust_env", True))
        self._open({"base_url": url, "headers": headers, "timeout": timeout_s} | options)

    @abstractmethod
    def _open(self, options: dict[str, Any]) -> None: ...


class Pombo(Calls, BlockingClient):
    """The blocking client. Keep one: it reuses its connections, and threads can share it."""

    def _open(self, options: dict[str, Any]) -> None:
        import httpx

        self._http = httpx.Client(**options)

    def _send(self, request: Request[T]) -> T:
        from pombo.client.exchange import FAILURES, Exchange

        exchange = Exchange(request, self._http, self._retries)
        while True:
            try:
                return exchange.result(self._http.send(exchange.outgoing))
            except FAILURES as failure:
                time.sleep(exchange.wait_s(failure))

    def _walk(self, pages: Pages[T]) -> Iterator[T]:
        while request := pages.next_request():
            yield from self._send(request)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncPombo(Calls, AsyncClient):
    """The asyncio client: `await` its calls, and read its lists with `async for`."""

    def _open(self, options: dict[str, Any]) -> None:
        import httpx

        self._http = httpx.AsyncClient(**options)

    async def _send(self, request: Request[T]) -> T:
        import asyncio

        from pombo.client.exchange import FAILURES, Exchange

        exchange = Exchange(request, self._http, self._retries)
        while True:
            try:
                return exchange.result(await self._http.send(exchange.outgoing))
            except FAILURES as failure:
                await asyncio.sleep(exchange.wait_s(failure))

    async def _walk(self, pages: Pages[T]) -> AsyncIterator[T]:
        while request := pages.next_request():
            for item in await self._send(request):
                yield item

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
