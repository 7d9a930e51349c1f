"""Descriptions of API requests, which either client can send."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec

from pombo.models import MAX_PAGE, Page

T = TypeVar("T")


@dataclass(frozen=True)
class Request(Generic[T]):
    """`read` turns the body of a successful answer into the call's result."""

    method: str
    path: str
    read: Callable[[bytes], T]
    body: bytes | None = None
    query: dict[str, Any] = field(default_factory=dict)
    idempotent: bool = False

    @property
    def repeatable(self) -> bool:
        """Whether sending it twice does no harm. A POST must be marked `idempotent` for that."""
        return self.idempotent or self.method != "POST"


class Pages(Generic[T]):
    """Gives the request for each page of a list, until the list ends or `limit` items are read."""

    def __init__(self, path: str, page: type[Page[T]], limit: int | None, **query: Any) -> None:
        self._path, self._read, self._left, self._query = path, json_of(page), limit, query
        self._ended = False

    def next_request(self) -> Request[list[T]] | None:
        if self._ended or self._left == 0:
            return None
        query = self._query | {"limit": min(self._left or MAX_PAGE, MAX_PAGE)}
        return Request("GET", self._path, self._read_page, query=query)

    def _read_page(self, content: bytes) -> list[T]:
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
    """Join the segments into a path, escaped so that an odd id cannot reach another route."""
    for segment in segments:
        if not segment or "/" in segment:
            raise ValueError(f"{segment!r} is not an id: an id is not empty and has no slash.")
    return "/v1/" + "/".join(map(escape, segments))


def endpoint_route(account: str, endpoint_id: str, *rest: str) -> str:
    return route("accounts", account, "endpoints", endpoint_id, *rest)


def escape(segment: str) -> str:
    # httpx would treat ".." as a step up in the path, so a segment of dots alone is escaped too.
    return quote(segment, safe="") if segment.strip(".") else segment.replace(".", "%2E")
