"""Placing and lifting the hold on the whole service. `rules/holding.py` says what a hold does."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from pombo.engine.cache import KeyAndSchemaCache
from pombo.engine.waking import wake_all
from pombo.rules import holding
from pombo.store import Store, Unavailable, holds
from pombo.store.access import audit

_LONGEST_TURN_S = 5


async def place(cache: KeyAndSchemaCache, reason: str | None) -> None:
    """If the hold is in place already, it keeps its time, and its reason unless one is given."""
    async with cache.changing() as tx:
        before = await holds.get_service_hold(tx)
        after = replace(before, held_at=before.held_at or tx.now, reason=reason or before.reason)
        if after != before:
            await holds.save_service_hold(tx, after)
            await audit.record(tx, "hold.placed", reason=reason)


async def lift(store: Store, cache: KeyAndSchemaCache) -> None:
    async with cache.changing() as tx:
        if (await holds.get_service_hold(tx)).held_at is None:
            return
        waiting = await holds.count_waiting_accounts(tx)
        await holds.save_service_hold(tx, holding.released(tx.now, waiting))
        await audit.record(tx, "hold.lifted")
    await wake_all(store)


async def follow_releases(store: Store, cache: KeyAndSchemaCache) -> None:
    """Wake all accounts when this node learns that the hold was lifted.

    The node that lifted it has woken them already, but this one still believed in the hold, and
    may have put them back to sleep. They are woken twice, since a turn that was running may do so.
    """
    while True:
        await cache.hold_lifted.wait()
        cache.hold_lifted.clear()
        for pause_s in (0, _LONGEST_TURN_S):
            with suppress(TimeoutError):  # Another release cuts the pause short.
                await asyncio.wait_for(cache.hold_lifted.wait(), pause_s)
            with suppress(Unavailable):  # The accounts also wake by themselves, only later.
                await wake_all(store)
