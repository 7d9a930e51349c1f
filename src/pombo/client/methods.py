"""The decorators that let each call be written once and serve both clients.

A call is a function that returns a description of its request. `call` and `listing` turn it into
a method that has the client send that request. On the asyncio client, sending gives a coroutine
or an async iterator, so the same method gives one too.
"""

from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from pombo.client.request import Pages, Request

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class BlockingClient:
    @abstractmethod
    def _send(self, request: Request[T]) -> T: ...

    @abstractmethod
    def _walk(self, pages: Pages[T]) -> Iterator[T]: ...

    @abstractmethod
    def _stream(self, request: Request[T]) -> Iterator[T]: ...


class AsyncClient:
    @abstractmethod
    async def _send(self, request: Request[T]) -> T: ...

    @abstractmethod
    def _walk(self, pages: Pages[T]) -> AsyncIterator[T]: ...

    @abstractmethod
    def _stream(self, request: Request[T]) -> AsyncIterator[T]: ...


class Call(Protocol[P, T_co]):
    """Tells a type checker what a method returns on each kind of client."""

    @overload
    def __get__(self, client: BlockingClient, owner: Any) -> Callable[P, T_co]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: Any
    ) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class Listing(Protocol[P, T_co]):
    """Tells a type checker what kind of iterator a list is on each kind of client."""

    @overload
    def __get__(self, client: BlockingClient, owner: Any) -> Callable[P, Iterator[T_co]]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: Any) -> Callable[P, AsyncIterator[T_co]]: ...


def call(describe: Callable[Concatenate[Any, P], Request[T]]) -> Call[P, T]:
    """A method that sends the request described, and on `AsyncPombo` is awaited."""

    @wraps(describe)
    def method(client: Any, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._send(describe(client, *args, **kwargs))

    return method


def listing(describe: Callable[Concatenate[Any, P], Pages[T]]) -> Listing[P, T]:
    """A method that iterates over the list described, and fetches pages as they are needed."""

    @wraps(describe)
    def method(client: Any, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._walk(describe(client, *args, **kwargs))

    return method


def streaming(describe: Callable[Concatenate[Any, P], Request[T]]) -> Listing[P, T]:
    """A method that iterates over the pieces of a long answer. Its request is never repeated."""

    @wraps(describe)
    def method(client: Any, *args: P.args, **kwargs: P.kwargs) -> Any:
        return client._stream(describe(client, *args, **kwargs))

    return method
