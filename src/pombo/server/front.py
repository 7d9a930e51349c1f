"""What a node shows the world: the front ends it mounts, and the links in its banner."""

from starlette.types import ASGIApp

from pombo.api import create_app
from pombo.engine import Engine

Links = dict[str, str]


def create_front(engine: Engine) -> ASGIApp:
    return create_app(engine, extra_routes=())


async def banner_links(engine: Engine, url: str) -> Links:
    """By label. They are shown on a terminal and never logged, so a link may hold a token."""
    if engine.settings.role == "worker":
        return {"Health": f"{url}/readyz"}
    return {"Reference": f"{url}/docs"}
