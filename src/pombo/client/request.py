"""An API call as data, and the decorators that turn one description into both clients' methods."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload
from urllib.parse import quote

import msgspec

from pombo.models import MAX_PAGE, Page

if TYPE_CHECKING:
    from pombo.client.clients import AsyncPombo, Pombo

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Request(Generic[T]):
    """Only a POST can be unsafe to repeat, and it is unless marked `idempotent`."""

    method: str
    path: str
    read: Callable[[bytes], T]
    body: bytes | None = None
    query: dict[str, Any] = field(default_factory=dict)
    idempotent: bool = False

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.method != "POST"


class Pages(Generic[T]):
    """A walk through a list, which ends after `limit` items if there is a limit."""

    def __init__(self, path: str, page: type[Page[T]], limit: int | None, **query: Any) -> None:
        self._path, self._read, self._left, self._query = path, json_of(page), limit, query
        self._ended = False

    def next_request(self) -> Request[list[T]] | None:
        if self._ended or self._left == 0:
            return None
        query = self._query | {"limit": min(self._left or MAX_PAGE, MAX_PAGE)}
        return Request("GET", self._path, self._turn, query=query)

    def _turn(self, content: bytes) -> list[T]:
        page = self._read(content)
        items = page.data[: self._left]
        self._query["cursor"] = page.next_cursor
        self._ended = page.next_cursor is None
        if self._left is not None:
            self._left -= len(items)
        return items


def json_of(shape: type[T]) -> Callable[[bytes], T]:
    return lambda content: msgspec.json.decode(content, type=shape)


def delete(path: str) -> Request[None]:
    return Request("DELETE", path, lambda _: None)


def route(*segments: str) -> str:
    """The path of `segments`, none of which can lead to another route."""
    for segment in segments:
        if not segment or "/" in segment:
            raise ValueError(f"{segment!r} is not an id: an id is not empty and has no slash.")
    return "/v1/" + "/".join(map(escape, segments))


def escape(segment: str) -> str:
    # An HTTP library would resolve ".." against the segments before it.
    return quote(segment, safe="") if segment.strip(".") else segment.replace(".", "%2E")


class Call(Protocol[P, T_co]):
    @overload
    def __get__(self, client: "Pombo", owner: Any) -> Callable[P, T_co]: ...
    @overload
    def __get__(
        self, client: "AsyncPombo", owner: Any
    ) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


class Listing(Protocol[P, T_co]):
    @overload
    def __get__(self, client: "Pombo", owner: Any) -> Callable[P, Iterator[T_co]]: ...
    @overload
    def __get__(self, client: "AsyncPombo", owner: Any) -> Callable[P, AsyncIterator[T_co]]: ...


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
