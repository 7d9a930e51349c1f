"""The front ends that a node serves, and the links that it prints when it starts."""

from contextlib import suppress

from starlette.types import ASGIApp

from pombo.api import create_app
from pombo.engine import Engine
from pombo.operations.access import sessions
from pombo.portal import create_routes
from pombo.store import Unavailable

Links = dict[str, str]


def create_front(engine: Engine) -> ASGIApp:
    return create_app(engine, extra_routes=create_routes(engine))


async def banner_links(engine: Engine, url: str) -> Links:
    """Links by label. They are shown on a terminal and never logged, so one may hold a token."""
    if engine.settings.role == "worker":
        return {"Health": f"{url}/readyz"}
    console = "/console/"
    with suppress(Unavailable):  # A full disk must not stop the start.
        console = await sessions.create_console_link(engine)
    return {"Console": f"{engine.settings.public_url or url}{console}", "Reference": f"{url}/docs"}
