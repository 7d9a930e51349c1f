"""What a node shows the world: the front ends it mounts, and the links in its banner."""

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from pombo.api import create_app
from pombo.engine import Engine

Links = dict[str, str]

_WORKER_PATHS = ("/healthz", "/readyz", "/metrics")


def create_front(engine: Engine) -> ASGIApp:
    app = create_app(engine, extra_routes=())
    return _probes_only(app) if engine.settings.role == "worker" else app


async def banner_links(engine: Engine, url: str) -> Links:
    """By label. They are shown on a terminal and never logged, so a link may hold a token."""
    if engine.settings.role == "worker":
        return {"Health": f"{url}/readyz"}
    return {"Reference": f"{url}/docs"}


def _probes_only(app: ASGIApp) -> ASGIApp:
    problem = {
        "title": "Not Found",
        "status": 404,
        "code": "not_found",
        "detail": f"This node is a worker, and serves only {', '.join(_WORKER_PATHS)}.",
    }
    refusal = JSONResponse(problem, 404, media_type="application/problem+json")

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        await (app if scope["path"] in _WORKER_PATHS else refusal)(scope, receive, send)

    return gate
