"""Runs `pombo serve`, from binding the port to the exit."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog
import uvloop
from msgspec.structs import replace

from pombo.config import Settings, with_keys
from pombo.server.front import Links
from pombo.server.http import listen_on, local_url
from pombo.server.logs import configure_logs, on_terminal
from pombo.server.node import running_node
from pombo.server.process import stop_on_signals
from pombo.server.workers import running_workers

Greeter = Callable[[str, Links], None]

log = structlog.get_logger()


def run(settings: Settings, greet: Greeter) -> None:
    """Serves until a signal. On a terminal, `greet` is given the URL and the banner's links.

    Raises ConfigError or StoreError if it cannot start, and NodeFailed if it cannot go on.
    """
    configure_logs()
    os.umask(0o077)  # The database holds customers' events, and its directory may be anyone's.
    with listen_on(settings.host, settings.port) as listener:
        public_url = settings.public_url or local_url(listener)
        uvloop.run(_serve(replace(with_keys(settings), public_url=public_url), listener, greet))
    log.info("stopped")


async def _serve(settings: Settings, listener: socket.socket, greet: Greeter) -> None:
    stop, url = stop_on_signals(), local_url(listener)
    if settings.workers == 1:
        running = running_node(settings, listener, stop)
    else:
        running = running_workers(settings, listener, stop)
    async with running as links:
        with advertised(url, settings):
            if on_terminal():
                greet(url, links)
            else:
                _log_start(url, settings)
            await stop.wait()
        log.info("stopping; attempts in flight will finish first")


def _log_start(url: str, settings: Settings) -> None:
    log.info(
        "listening",
        url=url,
        host=settings.host,
        store="postgresql" if settings.database else "sqlite",
        data_dir=settings.data_dir,
        role=settings.role,
        workers=settings.workers,
        dev=settings.dev,
        next="pombo listen --account demo" if settings.dev else "pombo --help",
    )


@contextmanager
def advertised(url: str, settings: Settings) -> Iterator[None]:
    """Writes the URL to the file in which the other commands look for it.

    That is a convenience, so a node on a read-only or full disk serves without it.
    """
    path = Path(settings.data_dir, "url")
    if settings.role != "worker":
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{url}\n")
    try:
        yield
    finally:
        with suppress(OSError):
            if path.read_text().strip() == url:  # Nodes on PostgreSQL may share the directory.
                path.unlink()
