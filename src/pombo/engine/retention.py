"""Deleting rows that are past their retention. Queries already leave them out."""

import asyncio
from typing import TYPE_CHECKING

from pombo.domain.refusal import Refusal
from pombo.domain.times import SECOND
from pombo.engine.turn.inbox import TURN_BYTES, Inbox
from pombo.rules.locked_account import apply_cuts
from pombo.store.history import deliveries, events, purging
from pombo.store.polling import poll

if TYPE_CHECKING:
    from pombo.engine import Engine

_BATCH = 400
# A busy node deletes one batch each time that it has accepted this fraction of a batch. It thus
# deletes slightly faster than it accepts, and a backlog of old rows shrinks.
_PACE = 0.95
# The node counts as busy while it accepts this many events in each sample.
_BUSY_EVENTS = 20
_SAMPLE_S = 0.02
_PAUSE_S = 1.0
# Longer on a shared database, where each node's round is some twenty statements even when idle.
_SHARED_PAUSE_S = 5.0
# Rows are deleted this long after their time, so that a resend which has just read one can commit.
LAG = 10 * SECOND


async def run(engine: "Engine") -> None:
    resume_at = 0.0  # The next batch is deleted when `_batches_taken` reaches this.

    async def purge_all() -> None:
        nonlocal resume_at
        while await purge(engine):
            resume_at = min(resume_at, _batches_taken(engine.inbox)) + _PACE
            await _wait_while_busy(engine.inbox, resume_at)
        resume_at = _batches_taken(engine.inbox)

    await poll(purge_all, _SHARED_PAUSE_S if engine.store.shared else _PAUSE_S, "retention failed")


def _batches_taken(inbox: Inbox) -> float:
    """All that this node has accepted, measured in the batches that it will take to delete it."""
    by_events = inbox.events_taken / _BATCH + inbox.bytes_taken / TURN_BYTES
    return by_events + inbox.further_deliveries / purging.BATCH_DELIVERIES


async def _wait_while_busy(inbox: Inbox, until_batches: float) -> None:
    """Leave the node to its publishers, until they pause or have added that many batches."""
    await asyncio.sleep(0)
    while _batches_taken(inbox) < until_batches:
        before = inbox.events_taken
        await asyncio.sleep(_SAMPLE_S)
        if inbox.events_taken - before < _BUSY_EVENTS:
            return


async def purge(engine: "Engine") -> bool:
    """Delete one batch of each kind, and say whether there may be more."""
    retention, store = engine.settings.retention, engine.store
    set_aside = engine.context.set_aside
    starts = set_aside.retention_starts
    async with store.write() as tx:
        lagged = tx.now - (LAG if store.shared else 0)
        bodies_before = retention.bodies_since(lagged)
        history_before = retention.history_since(lagged)
        bodies, more_bodies = await purging.claim_bodies(
            tx, starts.bodies, bodies_before, _BATCH, TURN_BYTES
        )
        unfinished = await purging.unfinished(tx, list(bodies))
        erased = [event_id for event_id in bodies if event_id not in unfinished]
        await events.erase_bodies(tx, erased)

        old, with_body, more_events = await purging.claim_events(
            tx, starts.events, history_before, _BATCH
        )
        unfinished |= await purging.unfinished(tx, list(old))
        deleted = [each for each in old if each not in unfinished and each not in with_body]
        await purging.delete_events(tx, deleted)

        counts = [await purging.erase_rejected_data(tx, bodies_before, _BATCH)]
        own_limits = {"audit": retention.audit_since(lagged), "saved_answers": lagged}
        for table in purging.AGEING:
            before = own_limits.get(table, history_before)
            counts.append(await purging.delete_aged(tx, table, before, _BATCH))
    more = (more_bodies and bool(erased)) or (more_events and bool(deleted))
    if stuck := {each for each, owner in unfinished.items() if owner in set_aside.account_ids}:
        earlier = starts.bodies, starts.events
        starts.bodies = _start_after(stuck.union(erased), bodies) or starts.bodies
        starts.events = _start_after(stuck.union(deleted), old) or starts.events
        more |= (starts.bodies, starts.events) != earlier
    async with store.write() as tx:
        more |= await purging.delete_from_deleted_account(tx, _BATCH, TURN_BYTES)
    return await _expire(engine, unfinished) or more or max(counts) >= _BATCH // 2


def _start_after(passed: set[str], claimed: dict[str, int]) -> int | None:
    """Where the next batch starts, so that it does not claim the same events again."""
    left = (created_at for event_id, created_at in claimed.items() if event_id not in passed)
    return next(left, max(claimed.values(), default=None))


async def _expire(engine: "Engine", unfinished: dict[str, str]) -> bool:
    """End deliveries whose deadline was set when retention was longer than it is now."""
    ended = False
    for account_id in set(unfinished.values()):
        event_ids = [event_id for event_id, owner in unfinished.items() if owner == account_id]
        try:
            async with engine.locked(account_id) as (tx, locked):
                for delivery in await deliveries.of_events(tx, event_ids):
                    lane = locked.lanes.get(delivery.endpoint_id)
                    if lane and apply_cuts(delivery, lane).state == "pending":
                        locked.end_pending(delivery, "expired")
                        ended = True
        except Refusal:
            continue  # The account has been deleted meanwhile, or is set aside.
    return ended
