"""The whole HTTP surface of a node."""

from collections.abc import Sequence
from functools import cache

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from pombo.api import accounts, catalogue, deliveries, endpoints, events, keys, openapi, portal
from pombo.api.router import Router
from pombo.engine import Engine

# Paths are tried in this order, so publishing comes first.
GROUPS = [
    events.routes,
    accounts.routes,
    endpoints.routes,
    deliveries.routes,
    catalogue.routes,
    keys.routes,
    portal.routes,
]


def create_app(engine: Engine, extra_routes: Sequence[BaseRoute] = ()) -> ASGIApp:
    """A worker serves only its health and its metrics."""

    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        if await engine.is_ready():
            return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "unavailable"}, 503, {"Retry-After": "1"})

    probes: list[BaseRoute] = [Route("/healthz", healthz), Route("/readyz", readyz)]
    if engine.settings.role == "worker":
        return Starlette(routes=probes)

    api = Router(engine, [operation for routes in GROUPS for operation in routes])
    pages = Starlette(routes=[*probes, Route("/openapi.json", _openapi), *extra_routes])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["type"] == "http" and f"{scope['path']}/".startswith("/v1/")
        await (api if is_api else pages)(scope, receive, send)

    return app


@cache
def _document() -> openapi.Json:
    return openapi.document(GROUPS)


async def _openapi(_: Request) -> Response:
    return JSONResponse(_document())
