"""`--workers N`: several nodes on one socket, each replaced if it dies.

Apart from the socket they share only their metrics. To the database they are like nodes on
separate machines.
"""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import structlog
import uvloop
from msgspec.structs import replace

from pombo.config import Settings
from pombo.server.front import Links
from pombo.server.logs import configure_logs
from pombo.server.node import NodeFailed, running_node
from pombo.server.process import Stop, stop_on_signals
from pombo.store import StoreError
from pombo.telemetry.counters import ROW_LENGTH

Node = Callable[[Stop], AbstractAsyncContextManager[Links]]

# Keeps a worker that cannot start, as while the database is away, from using up a core.
_RESTART_DELAY_S = 1

log = structlog.get_logger()


@asynccontextmanager
async def running_workers(
    settings: Settings, listener: socket.socket, stop: asyncio.Event
) -> AsyncIterator[Links]:
    """Enters once every worker serves, or raises the StoreError of one that could not."""
    rows: list[Any] = [multiprocessing.RawArray("d", ROW_LENGTH) for _ in range(settings.workers)]

    def node(settings: Settings, number: int) -> Node:
        return partial(running_node, settings, listener, counter_rows=rows, number=number)

    # A worker that replaces another must not place a hold that has since been lifted.
    workers = [
        _Worker(node(settings, number), replacement=node(replace(settings, hold=False), number))
        for number in range(settings.workers)
    ]
    restarters: list[asyncio.Task[None]] = []
    try:
        for worker in workers:
            worker.spawn()
        links = [await worker.ready() for worker in workers]
        restarters = [asyncio.create_task(worker.keep_alive(stop)) for worker in workers]
        for restarter in restarters:
            restarter.add_done_callback(lambda _: stop.set())
        yield links[0]
    finally:
        for restarter in restarters:
            restarter.cancel()
        endings = await asyncio.gather(*restarters, return_exceptions=True)
        listener.close()
        await asyncio.gather(*(worker.end() for worker in workers))
    for ending in endings:
        if isinstance(ending, Exception):
            log.error("a worker could not be replaced", exc_info=ending)
            raise NodeFailed


class _Worker:
    def __init__(self, node: Node, replacement: Node) -> None:
        self._node = node
        self._replacement = replacement
        self._process: BaseProcess | None = None

    def spawn(self) -> None:
        self._report, theirs = multiprocessing.Pipe(duplex=False)
        with theirs:
            process = multiprocessing.get_context("spawn").Process(
                target=_main, args=(self._node, theirs)
            )
            process.start()
        self._process, self._node = process, self._replacement

    async def ready(self) -> Links:
        with self._report:
            await _readable(self._report.fileno())
            try:
                report: Links | str = self._report.recv()
            except EOFError:
                report = "A worker ended as it was starting."
        if isinstance(report, str):
            raise StoreError(report)
        return report

    async def keep_alive(self, stop: asyncio.Event) -> None:
        while True:
            exit_code = await self._exit_code()
            if stop.is_set():  # Ctrl-C reaches the workers too.
                return
            log.warning("worker ended; starting another", exit_code=exit_code)
            await asyncio.sleep(_RESTART_DELAY_S)
            try:
                self.spawn()
                await self.ready()
            except (StoreError, OSError) as error:
                log.error("worker could not start", error=error)

    async def end(self) -> None:
        if self._process:
            self._process.terminate()
            await self._exit_code()

    async def _exit_code(self) -> int | None:
        assert self._process is not None
        await _readable(self._process.sentinel)
        self._process.join()
        return self._process.exitcode


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def _main(node: Node, report: Connection) -> None:
    configure_logs()
    try:
        uvloop.run(_work(node, report))
    except StoreError as error:
        report.send(str(error))
    except NodeFailed:
        raise SystemExit(1) from None


async def _work(node: Node, report: Connection) -> None:
    stop, loop = stop_on_signals(), asyncio.get_running_loop()
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    # This pipe closes however the supervisor ends, SIGKILL included.
    loop.add_reader(supervisor.sentinel, stop.set)
    async with node(stop) as links:
        with suppress(BrokenPipeError):  # The supervisor is stopping, and no longer asks.
            report.send(links)
        log.info("worker ready", pid=os.getpid())
        await stop.wait()
        loop.remove_reader(supervisor.sentinel)
