"""Serving an API: find the operation, check the key and the input, call the handler."""

import re
from collections.abc import Awaitable, Callable, Sequence

import structlog
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from pombo.api import wire
from pombo.api.operation import Call, Grant, Operation, Reply
from pombo.domain.refusal import Refusal
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.operations.access import keys
from pombo.store import Unavailable

log = structlog.get_logger()


class Router:
    """A bare ASGI app, because a framework's layers would be a fifth of the cost of a publish."""

    _check_key: Callable[[Engine, bytes], Awaitable[Grant]] = staticmethod(keys.scope_of)

    def __init__(self, engine: Engine, operations: Sequence[Operation]) -> None:
        self._engine = engine
        self._paths: dict[re.Pattern[str], dict[str, Operation]] = {}
        for operation in operations:
            pattern = re.compile(compile_path(operation.path)[0].pattern.rstrip("$"))
            self._paths.setdefault(pattern, {})[operation.method] = operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            stream = await self._serve(scope, receive, send)
        except Refusal as refusal:
            await self._refuse(send, refusal)
        except Unavailable as error:
            await self._refuse(send, unavailable(error.detail))
        except ClientDisconnect:
            pass
        except Exception:
            log.exception("request failed", method=scope["method"])
            await self._refuse(
                send, Refusal("internal_error", "Something failed. See Pombo's log.")
            )
        else:
            # A failure from here on has the server break the connection, so that a client cannot
            # take part of a stream for the whole.
            if stream:
                await stream(scope, receive, send)

    async def _refuse(self, send: Send, refusal: Refusal, *more: tuple[bytes, bytes]) -> None:
        await wire.refuse(send, refusal, *more)

    def _find(self, path: str, method: str) -> tuple[dict[str, Operation], dict[str, str]]:
        for pattern, methods in self._paths.items():
            if match := pattern.fullmatch(path):
                return methods, match.groupdict()
        raise Refusal("not_found", "No such route. /docs lists them.")

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> ASGIApp | None:
        """Answer the request, or return the stream that will."""
        headers = dict(scope["headers"])
        granted = await self._check_key(self._engine, wire.bearer(headers))
        methods, path = self._find(scope["path"], scope["method"])
        operation = methods.get(scope["method"])
        if operation is None:
            allowed = ", ".join(methods)
            refusal = wire.wrong_method(allowed)
            await self._refuse(send, refusal, (b"allow", allowed.encode()))
            return None
        keys.require(operation.scope, granted)

        given = None
        if operation.body:
            body = await wire.read_body(receive, headers, operation.max_bytes)
            decode = operation.decode
            given = decode(body) if decode else wire.decode_body(body, operation.body)
        elif operation.query:
            given = wire.decode_query(scope["query_string"], operation.query)
        call = Call(
            self._engine,
            granted,
            path,
            headers,
            given,
            scope["query_string"],
            scope.get("pombo.hurry"),
        )
        result = await operation.handler(call)
        if isinstance(result, Reply):
            await wire.answer(send, result.status, result.content)
        elif not operation.streams:
            await wire.answer(send, operation.statuses[0], result)
        return result if operation.streams else None
