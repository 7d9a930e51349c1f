"""Work on the database that a node repeats for as long as it runs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

import structlog

from pombo.store.driver import Unavailable

log = structlog.get_logger()


async def poll(work: Callable[[], Awaitable[None]], pause_s: float, failure: str) -> NoReturn:
    """Pause and then work, until cancelled. A round that fails is logged as `failure`."""
    while True:
        await asyncio.sleep(pause_s)
        try:
            await work()
        except Unavailable:
            pass  # The turn loop reports outages.
        except Exception:
            log.exception(failure)
