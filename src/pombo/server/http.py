"""Serves an ASGI app with uvicorn, on a socket and for a time that the caller controls."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from pombo.config import ConfigError
from pombo.rules.targets import bracket
from pombo.server.joining import JoiningProtocol

_BACKLOG = 4096
# Longer than the 60 s for which load balancers keep a connection, so that they close it first.
_KEEP_ALIVE_S = 75
# Enough for an endpoint test that began just before the stop, at the built-in timeout of 10 s.
_DRAIN_S = 15
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except (OSError, TypeError) as error:  # A name that cannot be encoded is a TypeError.
        reason = getattr(error, "strerror", str(error)).partition(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {bracket(host)}:{port}: {reason}. Choose another --port or --host."
        ) from None


def local_url(listener: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    return f"http://{bracket(_WILDCARDS.get(host, host))}:{port}"


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # uvicorn's own handlers would end the process by the signal.


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, drain_s: int = _DRAIN_S
) -> AsyncIterator[None]:
    """Leaving closes the socket, and gives requests in progress `drain_s` to be answered."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=JoiningProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=drain_s,
    )
    server = _Server(config)
    # The socket already listens, so a connection made before the task runs just waits its turn.
    task = asyncio.create_task(server.serve([listener]))
    await asyncio.sleep(0)
    try:
        yield
    finally:
        server.should_exit = True
        await task
