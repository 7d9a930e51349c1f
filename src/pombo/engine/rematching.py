"""Matching earlier deliveries against an endpoint's types and filter, after those were edited."""

import asyncio
from itertools import accumulate

from pombo.domain import envelopes
from pombo.domain.records import Delivery, Endpoint, Lane
from pombo.rules import editing, routing
from pombo.rules.locked_account import LockedAccount
from pombo.store import Store, Transaction
from pombo.store.history import events
from pombo.store.turn import queues

PAGE_ROWS = 500
_PAGE_BYTES = 2 * 1024 * 1024  # A filter has to parse each body, at a few milliseconds a MiB.


async def still_matches(tx: Transaction, endpoint: Endpoint, delivery: Delivery) -> bool:
    if delivery.created_at > endpoint.changed_at:
        return True
    if endpoint.filter:  # A caller may ask about hundreds of large bodies, so let other work run.
        await asyncio.sleep(0)
    return await _matches(tx, endpoint, delivery)


async def _matches(tx: Transaction, endpoint: Endpoint, delivery: Delivery) -> bool:
    if not routing.wants_type(endpoint, delivery.event_type):
        return False
    if endpoint.channels:
        found = await events.with_ids(tx, [delivery.event_id])
        if not (found and routing.wants_channels(endpoint, found[0].channel_names)):
            return False
    if not endpoint.filter:
        return True
    stored = await events.enveloped_body(tx, delivery.event_id)
    return stored is not None and routing.wants_data(endpoint, envelopes.unwrap(*stored))


async def _read_page(
    tx: Transaction, endpoint: Endpoint, lane: Lane, after: int, limit: int
) -> list[Delivery]:
    """The next pending deliveries by age, as many as can be matched without a long wait."""
    read = endpoint.id, lane.generation, limit, max(after, lane.last_cut_at)
    rows = (await queues.read(tx, queues.BY_AGE_AFTER, [read]))[endpoint.id]
    if not endpoint.filter:
        return rows
    most_bytes = _PAGE_BYTES * limit // PAGE_ROWS
    sizes = accumulate(row.size for row in rows)
    return [row for row, size in zip(rows, sizes, strict=True) if size - row.size < most_bytes]


async def cancel_unwanted(
    tx: Transaction, locked: LockedAccount, endpoint_id: str, limit: int
) -> None:
    """Match one page of an endpoint's queue again, with the attempts in flight of that age."""
    endpoint, lane = locked.endpoints[endpoint_id], locked.lanes[endpoint_id]
    after = lane.matched_until
    # A delivery that this transaction put back in the queue is not written yet, so wait a turn.
    if after is None or locked.fresh.get(endpoint_id):
        return
    page = await _read_page(tx, endpoint, lane, after, limit)
    page = [row for row in page if row.created_at < endpoint.changed_at]
    lane.matched_until = page[-1].created_at if page else None
    until = lane.matched_until or endpoint.changed_at
    in_flight = [(endpoint_id, place) for place in lane.leases if after < place < until]
    sending = (await queues.read(tx, queues.SENDING, in_flight))[endpoint_id]
    for delivery in page + sending:
        if locked.is_stale(delivery) or delivery.trigger == "test":
            continue
        if not await _matches(tx, endpoint, delivery):
            editing.cancel_unwanted(locked, delivery)


async def count_unwanted(store: Store, edited: Endpoint, lane: Lane) -> int:
    """How many deliveries, pending or being sent, would not match the endpoint as edited."""
    in_flight = [(edited.id, place) for place, lease in lane.leases.items() if not lease.test]
    async with store.read() as tx:
        sending = (await queues.read(tx, queues.SENDING, in_flight))[edited.id]
        count = sum([not await _matches(tx, edited, row) for row in sending])
    after = 0
    while True:
        async with store.read() as tx:
            page = await _read_page(tx, edited, lane, after, PAGE_ROWS)
            count += sum([not await _matches(tx, edited, row) for row in page])
        if not page:
            return count
        after = page[-1].created_at
        await asyncio.sleep(0)
