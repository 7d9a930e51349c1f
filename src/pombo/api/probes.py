"""What a load balancer and Prometheus ask of a node, whatever its role."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from pombo.api import wire
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.operations.access import keys
from pombo.telemetry import metrics


def routes(engine: Engine) -> list[BaseRoute]:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        if why := await engine.why_not_ready():
            raise unavailable(why)
        return JSONResponse({"status": "ready"})

    async def scrape(request: Request) -> Response:
        keys.require("read", await keys.scope_of(engine, wire.bearer(dict(request.headers.raw))))
        set_aside, body_life = (
            engine.context.set_aside.causes(),
            engine.settings.retention.bodies_us,
        )
        return Response(
            await metrics.scrape(engine.store, engine.counters, set_aside, body_life),
            media_type="text/plain; version=0.0.4",
        )

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", scrape)]
