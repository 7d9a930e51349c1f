"""Puts together everything that a node serves over HTTP: the API, the probes and the pages."""

from collections.abc import Sequence
from functools import cache

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from pombo.api import probes, wire
from pombo.api.memory import MemoryLimit
from pombo.api.router import Router
from pombo.api.svix import SvixRouter
from pombo.api.v1 import (
    accounts,
    audit,
    catalogue,
    deliveries,
    endpoints,
    events,
    holds,
    imports,
    keys,
    openapi,
    portal,
    pulling,
    reference,
    search,
)
from pombo.domain.refusal import Refusal
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.store import Unavailable

# Paths are tried in this order, so publishing comes first.
GROUPS = [
    events.routes,
    search.routes,
    accounts.routes,
    endpoints.routes,
    deliveries.routes,
    catalogue.routes,
    keys.routes,
    portal.routes,
    imports.routes,
    holds.routes,
    audit.routes,
    pulling.routes,
    pulling.consumer_routes,
]

_API_PATHS = ("/v1/", "/api/v1/", "/ingest/api/v1/")

# Pages have a separate memory limit, so that customers' forms cannot crowd out publishes.
_API_BODY_BYTES = 64 * 1024 * 1024
_PAGE_BODY_BYTES = 16 * 1024 * 1024

_REFERENCE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
}


def create_app(engine: Engine, extra_routes: Sequence[BaseRoute] = ()) -> ASGIApp:
    """A worker serves only its health and its metrics."""
    if engine.settings.role == "worker":
        return _pages(probes.routes(engine), "A worker serves /healthz, /readyz and /metrics.")

    operations = [
        operation for routes in GROUPS for operation in routes if operation.scope != "pull"
    ]
    v1, svix = Router(engine, operations), SvixRouter(engine)

    async def either_api(scope: Scope, receive: Receive, send: Send) -> None:
        await (v1 if scope["path"].startswith("/v1") else svix)(scope, receive, send)

    api = MemoryLimit(either_api, _API_BODY_BYTES)
    consumers = pulling.ConsumerRouter(engine, pulling.consumer_routes)
    own = [Route("/", _home), Route("/docs", _docs), Route("/openapi.json", _openapi)]
    pages = _pages([*probes.routes(engine), *own, *extra_routes], "/docs lists them.")
    pages = MemoryLimit(pages, _PAGE_BODY_BYTES)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["type"] == "http" and f"{scope['path']}/".startswith(_API_PATHS)
        is_consumer = is_api and scope["path"].startswith(pulling.CONSUMERS_PATH)
        await (consumers if is_consumer else api if is_api else pages)(scope, receive, send)

    return app


def _pages(routes: Sequence[BaseRoute], hint: str) -> ASGIApp:
    """Serve these routes with Starlette, giving errors the same JSON shape as in /v1."""

    async def refuse(_: Request, error: Exception) -> Response:
        match error:
            case Refusal():
                return wire.refusal_response(error)
            case HTTPException(status_code=405, headers={"Allow": allowed}):
                response = wire.refusal_response(wire.wrong_method(allowed))
                response.headers["allow"] = allowed
                return response
            case HTTPException():
                return wire.refusal_response(Refusal("not_found", f"No such route. {hint}"))
        assert isinstance(error, Unavailable)
        return wire.refusal_response(unavailable(error.detail))

    handled = (404, 405, Refusal, Unavailable)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, refuse))


@cache
def _document() -> openapi.Json:
    return openapi.document(GROUPS)


@cache
def _reference() -> str:
    return reference.render(_document())


async def _home(_: Request) -> Response:
    return RedirectResponse("docs")


async def _docs(_: Request) -> Response:
    return HTMLResponse(_reference(), headers=_REFERENCE_HEADERS)


async def _openapi(_: Request) -> Response:
    return JSONResponse(_document())
