"""One process of the service: an engine, and the HTTP server in front of it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from pombo.config import Settings
from pombo.engine import Engine
from pombo.engine.turn.in_flight import attempts_that_fit
from pombo.server.front import Links, banner_links, create_front
from pombo.server.http import local_url, serving
from pombo.server.process import Stop, raise_open_file_limit, settle_memory
from pombo.telemetry.chart_totals import ChartTotals
from pombo.telemetry.counters import Row


class NodeFailed(Exception):
    """The process has stopped because a task that it cannot do without has died."""

    def __init__(self) -> None:
        super().__init__("A background task died. The log has its traceback.")


@asynccontextmanager
async def running_node(
    settings: Settings,
    listener: socket.socket,
    stop: Stop,
    counter_rows: Sequence[Row] = (),
    number: int = 0,
) -> AsyncIterator[Links]:
    """Entering raises StoreError. Leaving answers requests in progress and lets attempts finish.

    If a background task dies, the node sets `stop`, and leaving raises NodeFailed.
    """
    raise_open_file_limit()
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        engine.on_failure = stop.set
        if counter_rows:
            engine.counters.share(counter_rows, number)
        engine.own(ChartTotals(engine.store, engine.counters).run())
        # Clients get as many files as attempts do, so neither can leave the other without.
        server = await stack.enter_async_context(
            serving(create_front(engine), listener, max_connections=attempts_that_fit())
        )
        settle_memory()
        try:
            yield await banner_links(engine, local_url(listener))
        finally:
            engine.stop_sending()
        if stop.after_delay:
            engine.leaving = server.leaving = True
            await asyncio.sleep(settings.shutdown_delay_s)
    if engine.failed:
        raise NodeFailed
