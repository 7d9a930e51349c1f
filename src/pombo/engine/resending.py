"""Operations that send events again."""

import asyncio
import heapq
from collections.abc import AsyncIterator

from pombo import models
from pombo.engine import Engine, history, views
from pombo.engine.endpoints import read_endpoint
from pombo.engine.paging import time_range
from pombo.rules import envelopes, resending, routing, states
from pombo.rules.book import apply_cuts
from pombo.rules.records import Delivery, Endpoint, Lane
from pombo.rules.refusal import Refusal
from pombo.rules.times import NEVER
from pombo.store import Transaction, deliveries, events

_SCAN = 500


async def resend(engine: Engine, account_id: str, delivery_id: str) -> models.Delivery:
    async with engine.locked(account_id) as (tx, book):
        delivery = resending.resend(
            book, *await history.read_delivery(engine, tx, book.account, delivery_id)
        )
    return views.delivery(delivery)


async def why_not_resend(engine: Engine, account_id: str, delivery_id: str) -> Refusal | None:
    """The 409 that a resend would get."""
    async with engine.reading(account_id) as (tx, account):
        delivery, body_kept = await history.read_delivery(engine, tx, account, delivery_id)
        [endpoints] = await engine.endpoints.of(tx, [account])
    try:
        resending.check_resend(delivery, endpoints.get(delivery.endpoint_id), body_kept)
    except Refusal as refusal:
        return refusal
    return None


async def recover(
    engine: Engine, account_id: str, endpoint_id: str, recovery: models.Recovery
) -> models.Recovered:
    """The search can be long, so it takes no lock; what it chose is checked again under one."""
    async with engine.reading(account_id) as (tx, account):
        endpoint = await read_endpoint(engine, tx, account, endpoint_id)
    if not recovery.dry_run:
        states.require_active(endpoint)
    count = 0
    oldest: list[Delivery] = []
    async for found in _missed(engine, endpoint, account.ledger.lanes[endpoint_id], recovery):
        count += len(found)
        oldest += found
        if len(oldest) > 4 * resending.MAX_RECOVERED:
            oldest = _oldest(oldest)
    if recovery.dry_run:
        return models.Recovered(0, count)

    async with engine.locked(account_id) as (tx, book):
        current = book.endpoint(endpoint_id)
        if current.changed_at != endpoint.changed_at:
            raise Refusal("endpoint_changed", "The endpoint has just been changed. Ask again.")
        room = resending.recover_room(book.ledger.backlog, book.policy.max_backlog)
        chosen = _oldest(oldest)[:room]
        since = engine.settings.retention.bodies_since(tx.now)
        missed = [d for d in await deliveries.still_open(tx, chosen) if d.published_at >= since]
        resending.recover(book, current, missed)
    return models.Recovered(len(missed), count - len(chosen))


def _oldest(found: list[Delivery]) -> list[Delivery]:
    return heapq.nsmallest(resending.MAX_RECOVERED, found, key=lambda each: each.published_at)


async def _missed(
    engine: Engine, endpoint: Endpoint, lane: Lane, recovery: models.Recovery
) -> AsyncIterator[list[Delivery]]:
    since, until = time_range(recovery.since, recovery.until)
    created_since = since if recovery.include_changed else max(since, endpoint.changed_at)
    spans = history.spans_in("failed", lane, created_since, NEVER)
    if recovery.include_changed:
        spans += history.spans_in("cancelled", lane, created_since, NEVER)
    # Cut rows are rewritten meanwhile. Read last as pending, one could be missed; read first, it
    # can be met twice, so those met are remembered.
    met: set[int] = set()
    for state, start, end in spans:
        while start < end:
            async with engine.store.read() as tx:
                since = max(since, engine.settings.retention.bodies_since(tx.now))
                span = state, max(start, since), end
                rows = await deliveries.oldest_with_openness(tx, endpoint.id, span, _SCAN)
                found = [
                    delivery
                    for delivery, is_open in rows
                    if is_open
                    and delivery.created_at not in met
                    and since <= delivery.published_at < until
                    and resending.was_missed(apply_cuts(delivery, lane), endpoint, recovery)
                    and await _still_matches(tx, endpoint, delivery)
                ]
            if state == "pending":
                met.update(delivery.created_at for delivery in found)
            yield found
            start = rows[-1][0].created_at + 1 if len(rows) == _SCAN else end
            await asyncio.sleep(0)


async def _still_matches(tx: Transaction, endpoint: Endpoint, delivery: Delivery) -> bool:
    if delivery.created_at > endpoint.changed_at:
        return True
    if not routing.wants_type(endpoint, delivery.event_type):
        return False
    if not endpoint.filter:
        return True
    stored = await events.enveloped_body(tx, delivery.event_id)
    return stored is not None and routing.wants_data(endpoint, envelopes.unwrap(*stored))
