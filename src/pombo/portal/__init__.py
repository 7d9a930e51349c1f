"""The customers' portal and the operator's console: pages over the engine's operations."""

from starlette.routing import BaseRoute

from pombo.engine import Engine
from pombo.portal import actions, assets, console, deliveries, endpoints, entry, gate, reference

__all__ = ["create_routes"]

PAGES = [
    *entry.pages,
    *endpoints.pages,
    *actions.pages,
    *deliveries.pages,
    *reference.pages,
    *console.pages,
]


def create_routes(engine: Engine) -> list[BaseRoute]:
    return [*assets.routes(engine.settings.portal), *(gate.route(engine, page) for page in PAGES)]
