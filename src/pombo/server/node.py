"""One process of the service: an engine, and the HTTP server in front of it."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pombo.config import Settings
from pombo.engine import Engine
from pombo.server.front import Links, banner_links, create_front
from pombo.server.http import local_url, serving
from pombo.server.process import raise_open_file_limit, settle_memory


@asynccontextmanager
async def running_node(settings: Settings, listener: socket.socket) -> AsyncIterator[Links]:
    """Raises StoreError. Leaving answers the requests in progress and lets attempts finish."""
    raise_open_file_limit()
    async with Engine.open(settings) as engine, serving(create_front(engine), listener):
        settle_memory()
        try:
            yield await banner_links(engine, local_url(listener))
        finally:
            engine.stop_sending()
