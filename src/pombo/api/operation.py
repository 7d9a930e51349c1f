"""How a route is declared. The handlers, the checks and the OpenAPI document all follow from it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

from pombo.engine import Engine
from pombo.models import MAX_DATA_BYTES, Scope

ACCOUNT = "/v1/accounts/{account}"
ENDPOINT = ACCOUNT + "/endpoints/{id}"

Grant = Scope | Literal["pull"]  # An API key's scope, or that of a pull endpoint's token.

T = TypeVar("T")


class Call(Struct, Generic[T]):
    """A request whose API key and input have been checked."""

    engine: Engine
    scope: Grant
    path: dict[str, str]
    headers: dict[bytes, bytes]
    input: T
    query: bytes  # As it was sent.
    # Gives a future that is done once a long poll should end. Pombo's HTTP server provides it.
    hurry: Callable[[], asyncio.Future[None]] | None = None

    @property
    def account(self) -> str:
        return self.path["account"]

    @property
    def id(self) -> str:
        return self.path["id"]

    @property
    def is_admin(self) -> bool:
        return self.scope == "admin"

    @property
    def traceparent(self) -> str | None:
        header = self.headers.get(b"traceparent")
        return None if header is None else header.decode("latin-1")


class Reply(Struct):
    """For a handler whose status depends on what happened."""

    status: int
    content: Any


Handler = Callable[[Call[Any]], Awaitable[Any]]


class Operation(Struct, kw_only=True):
    method: str
    path: str
    handler: Handler
    answer: Any = None
    statuses: tuple[int, ...] = (200,)
    refusals: tuple[int, ...] = ()  # Error statuses, other than those that any route can give.
    body: Any = None
    decode: Callable[[bytes], Any] | None = None  # Replaces the usual decoding of `body`.
    query: Any = None
    streams: tuple[str, ...] = ()  # The media types of a handler that returns its own `Response`.
    headers: tuple[str, ...] = ()
    max_bytes: int = MAX_DATA_BYTES
    scope: Grant = "admin"  # The scope that the key needs. An admin key can do everything.


class Routes(list[Operation]):
    def __init__(self, tag: str) -> None:
        self.tag = tag

    def add(self, method: str, path: str, answer: Any, **more: Any) -> Callable[[Handler], Handler]:
        """Declare a route. The handler's name is its id, and its docstring its summary."""

        def declare(handler: Handler) -> Handler:
            usual: dict[str, Any] = {"statuses": (204,)} if answer is None else {}
            self.append(
                Operation(method=method, path=path, handler=handler, answer=answer, **usual | more)
            )
            return handler

        return declare
