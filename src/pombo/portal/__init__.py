"""The customers' portal and the operator's console: pages over the engine's operations."""

from starlette.routing import BaseRoute

from pombo.engine import Engine
from pombo.portal import assets, audit, entry, gate, unknown
from pombo.portal.console import accounts, holds, outbox
from pombo.portal.console import events as console_events
from pombo.portal.console import pages as console
from pombo.portal.customer import actions, deliveries, editing, endpoints, events, reference, tokens

__all__ = ["create_routes"]

PAGES = [
    *entry.pages,
    *editing.pages,  # Before `endpoints`, whose path would also match `/endpoints/new`.
    *endpoints.pages,
    *actions.pages,
    *tokens.pages,
    *deliveries.pages,
    *events.pages,
    *reference.pages,
    *console.pages,
    *console_events.pages,
    *audit.pages,
    *holds.pages,
    *accounts.pages,
    *outbox.pages,
]


def create_routes(engine: Engine) -> list[BaseRoute]:
    routes = [gate.route(engine, page) for page in (*PAGES, *unknown.pages)]
    return [*assets.routes(engine.settings.portal), *routes]
