"""The two clients. They differ only in how they wait; both inherit every call from `Calls`.

httpx and asyncio are imported only by a client that uses them. Together they take several times as
long to load as the rest of the client.
"""

import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self, TypeVar

from pombo.client.accounts import AccountCalls
from pombo.client.endpoints import EndpointCalls
from pombo.client.events import EventCalls
from pombo.client.exchange import FAILURES, Exchange
from pombo.client.methods import AsyncClient, BlockingClient
from pombo.client.oversight import OversightCalls
from pombo.client.pulling import PullCalls
from pombo.client.request import Pages, Request
from pombo.client.search import SearchCalls
from pombo.client.service import ServiceCalls
from pombo.client.wire.base import Access, AsyncWire, BlockingWire, Unanswered

T = TypeVar("T")


class Calls(
    AccountCalls, EndpointCalls, EventCalls, OversightCalls, PullCalls, SearchCalls, ServiceCalls
):
    def __init__(
        self, url: str, api_key: str, *, timeout_s: float = 30, retries: int = 5, **options: Any
    ) -> None:
        """`timeout_s` bounds each wait on the network. `options` go to httpx's client."""
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("The server's URL must start with http:// or https://.")
        api_key = api_key.strip()
        # The key goes into a header, so it must hold no line break. No message may quote it.
        if not api_key or not api_key.isprintable():
            raise ValueError("The API key is empty, or has a control character in it.")
        self._retries = retries
        self._access = Access(url, api_key, timeout_s, options)
        self._open()

    @abstractmethod
    def _open(self) -> None: ...


class Pombo(Calls, BlockingClient):
    """The blocking client. Keep one: it reuses its connections, and threads can share it."""

    _wire: BlockingWire

    def _open(self) -> None:
        if self._access.needs_httpx:
            from pombo.client.wire.through_httpx import Httpx

            self._wire = Httpx(self._access)
        else:
            from pombo.client.wire.blocking import Sockets

            self._wire = Sockets(self._access)

    def _send(self, request: Request[T]) -> T:
        exchange = Exchange(request, self._access, self._retries)
        while True:
            try:
                return exchange.result(self._wire.send(request))
            except FAILURES as failure:
                time.sleep(exchange.wait_s(failure))

    def _walk(self, pages: Pages[T]) -> Iterator[T]:
        while request := pages.next_request():
            yield from self._send(request)

    def _stream(self, request: Request[T]) -> Iterator[T]:
        from pombo.client.wire.through_httpx import Httpx

        exchange = Exchange(request, self._access, retries=0)
        wire = self._wire if isinstance(self._wire, Httpx) else Httpx(self._access)
        try:
            yield from map(exchange.result, wire.stream(request))
        except Unanswered as failure:
            raise exchange.unanswered(failure) from failure
        finally:
            if wire is not self._wire:
                wire.close()

    def close(self) -> None:
        self._wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncPombo(Calls, AsyncClient):
    """The asyncio client: `await` its calls, and read its lists with `async for`."""

    _wire: AsyncWire

    def _open(self) -> None:
        if self._access.needs_httpx:
            from pombo.client.wire.through_httpx import AsyncHttpx

            self._wire = AsyncHttpx(self._access)
        else:
            from pombo.client.wire.awaited import Transports

            self._wire = Transports(self._access)

    async def _send(self, request: Request[T]) -> T:
        import asyncio

        exchange = Exchange(request, self._access, self._retries)
        while True:
            try:
                return exchange.result(await self._wire.send(request))
            except FAILURES as failure:
                await asyncio.sleep(exchange.wait_s(failure))

    async def _walk(self, pages: Pages[T]) -> AsyncIterator[T]:
        while request := pages.next_request():
            for item in await self._send(request):
                yield item

    async def _stream(self, request: Request[T]) -> AsyncIterator[T]:
        from pombo.client.wire.through_httpx import AsyncHttpx

        exchange = Exchange(request, self._access, retries=0)
        wire = self._wire if isinstance(self._wire, AsyncHttpx) else AsyncHttpx(self._access)
        try:
            async for answer in wire.stream(request):
                yield exchange.result(answer)
        except Unanswered as failure:
            raise exchange.unanswered(failure) from failure
        finally:
            if wire is not self._wire:
                await wire.close()

    async def close(self) -> None:
        await self._wire.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
