"""Serving /api/v1: what Svix's API does differently from /v1 on every route."""

import re
from functools import wraps
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.types import ASGIApp, Receive, Scope, Send

from pombo.api import wire
from pombo.api.operation import Call, Operation, Reply
from pombo.api.router import Router
from pombo.api.svix import access, applications, attempts, endpoints, errors, event_types, messages
from pombo.domain.refusal import Refusal
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.operations.access import sessions
from pombo.operations.svix import answers

# Paths are tried in this order, so publishing comes first.
OPERATIONS = [
    *messages.routes,
    *applications.routes,
    *endpoints.routes,
    *attempts.routes,
    *event_types.routes,
    *access.routes,
]

_HOSTED_ONLY = re.compile(
    r"""(/ingest/api/v1|/api/v1/(
        auth/(app|stream|stream-logout|stream-portal-access)
        | background-task | connector | environment | management | operational-webhook
        | stats | stream | transformation-template | event-type/(import|export)
        | app/[^/]+/(
            autoconfig | destination | events | integration | mcp-events | poller
            | polling-endpoint | stats | msg/(batch|bulk-expunge|expunge-all-contents|precheck)
            | endpoint/[^/]+/(
                attempt-stats | auto-config | bulk-replay | mtls | oauth | replay-missing
                | transformation
            )
        )
    ))(/.*)?""",
    re.VERBOSE,
)
_HEALTHY = {part: {"status": "ok"} for part in ("database", "queue", "cache")}


class SvixRouter(Router):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, list(map(_with_saved_answers, OPERATIONS)))

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> ASGIApp | None:
        """Answer the routes that take no API key, and pass the others on."""
        scope["path"] = scope["path"].removesuffix("/")  # Older SDKs end each path with a slash.
        match scope["path"], scope["method"]:
            case "/api/v1/health/ping", "GET" | "HEAD":
                await wire.answer(send, 204, None)
            case "/api/v1/health", "GET" | "HEAD":
                if why := await self._engine.why_not_ready():
                    raise unavailable(why)
                await wire.answer(send, 200, _HEALTHY)
            case "/api/v1/auth/logout", "POST":
                token = wire.bearer(dict(scope["headers"])).decode("latin-1")
                await sessions.end_link(self._engine, token)
                await wire.answer(send, 204, None)
            case _:
                return await super()._serve(scope, receive, send)
        return None

    def _find(self, path: str, method: str) -> tuple[dict[str, Operation], dict[str, str]]:
        try:
            methods, values = super()._find(path, method)
        except Refusal:
            methods, values = {}, {}
        if method not in methods and _HOSTED_ONLY.fullmatch(path):
            raise errors.hosted_only()
        if not methods:
            raise Refusal(
                "not_found", "Svix's open-source server has no such route, nor has Pombo."
            )
        return methods, values

    async def _refuse(self, send: Send, refusal: Refusal, *more: tuple[bytes, bytes]) -> None:
        await wire.answer(send, *errors.answer_to(refusal), *wire.advice(refusal), *more)


def _with_saved_answers(operation: Operation) -> Operation:
    """Make a POST honour `idempotency-key`. A publish does so itself, by its event's key."""
    if operation.method != "POST" or "Idempotency-Key" in operation.headers:
        return operation

    @wraps(operation.handler)
    async def handle(call: Call[Any]) -> Any:
        if not (key := call.headers.get(b"idempotency-key")):
            return await operation.handler(call)

        async def run() -> tuple[bytes, str | None]:
            result = await operation.handler(call)
            reply = result if isinstance(result, Reply) else Reply(operation.statuses[0], result)
            return msgspec.json.encode(reply), call.path.get("app") or reply.content.get("id")

        request = wire.bearer(call.headers), operation.path, call.path, call.query, key
        digest = sha256(msgspec.json.encode(request)).hexdigest()
        return msgspec.json.decode(await answers.once(call.engine, digest, run), type=Reply)

    return replace(operation, handler=handle)
