"""Operations that send events again."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from pombo import models
from pombo.domain.records import Account, Delivery, Endpoint
from pombo.domain.refusal import Refusal
from pombo.domain.times import from_datetime, to_datetime
from pombo.engine import Engine
from pombo.engine.rematching import still_matches
from pombo.engine.unit_of_work import policy_of
from pombo.operations import history, views
from pombo.operations.endpoints import read_endpoint
from pombo.operations.paging import time_range
from pombo.rules import resending, states
from pombo.rules.locked_account import apply_cuts
from pombo.store import Transaction
from pombo.store.access import audit
from pombo.store.history import deliveries

_SCAN = 500
_MAX_EXPIRED = 5000  # Expired events are counted in one statement, which has to be quick.
_NOT_DELIVERED: tuple[models.DeliveryState, ...] = ("failed", "cancelled")


async def resend(engine: Engine, account_id: str, delivery_id: str) -> models.Delivery:
    async with engine.locked(account_id) as (tx, locked):
        endpoint, earlier = await _check_resend(engine, tx, locked.account, delivery_id)
        delivery = resending.resend(locked, endpoint, earlier)
        await audit.record(tx, "delivery.resent", locked.account, endpoint, delivery=earlier.id)
    return views.delivery(delivery)


async def why_not_resend(engine: Engine, account_id: str, delivery_id: str) -> Refusal | None:
    """The 409 that a resend would be refused with, or None if it would be accepted."""
    try:
        async with engine.reading(account_id) as (tx, account):
            await _check_resend(engine, tx, account, delivery_id)
    except Refusal as refusal:
        if refusal.status != 409:
            raise
        return refusal
    return None


async def _check_resend(
    engine: Engine, tx: Transaction, account: Account, delivery_id: str
) -> tuple[Endpoint, Delivery]:
    delivery, body_kept = await history.read_delivery(engine, tx, account, delivery_id)
    [endpoints] = await engine.endpoints.load(tx, [account])
    endpoint, policy = endpoints.get(delivery.endpoint_id), policy_of(engine.settings, account)
    matches = endpoint is not None and await still_matches(tx, endpoint, delivery)
    return resending.check_resend(policy, delivery, endpoint, body_kept, matches), delivery


async def recover(
    engine: Engine, account_id: str, endpoint_id: str, recovery: models.Recovery
) -> models.Recovered:
    """The search can be long, so it takes no lock; what it chose is checked again under one."""
    async with engine.reading(account_id) as (tx, account):
        endpoint = await read_endpoint(engine, tx, account, endpoint_id)
    if not recovery.dry_run:
        states.require_active(endpoint)
    count = 0
    oldest: list[Delivery] = []  # One more than can be queued, to say where the rest begins.
    async for found in _missed(engine, account, endpoint, recovery):
        count += len(found)
        oldest += found[: resending.MAX_RECOVERED + 1 - len(oldest)]
        if not recovery.dry_run and count >= resending.MAX_RECOVERED + models.MAX_REMAINING:
            break
    if recovery.dry_run:
        return models.Recovered(0, count, _first_time(oldest))

    async with engine.locked(account_id) as (tx, locked):
        current = locked.endpoint(endpoint_id)
        if current.changed_at != endpoint.changed_at:
            raise Refusal("endpoint_changed", "The endpoint has just been changed. Ask again.")
        capacity = resending.recover_room(locked.ledger.backlog, locked.policy.max_backlog)
        chosen = oldest[:capacity]
        since = engine.settings.retention.bodies_since(tx.now)
        missed = [d for d in await deliveries.still_open(tx, chosen) if d.published_at >= since]
        resending.recover(locked, current, missed)
        await audit.record(tx, "endpoint.recovered", locked.account, current, queued=len(missed))
    remaining = min(count - len(chosen), models.MAX_REMAINING)
    return models.Recovered(len(missed), remaining, _first_time(oldest[capacity:]))


class Count(NamedTuple):
    events: int
    is_exact: bool


async def count_out_of_reach(
    engine: Engine, account_id: str, endpoint_id: str, since: datetime
) -> tuple[Count, Count]:
    """Count the missed events that a customer's recover passes over.

    The first count is of those that need `include_changed`, which only the platform can give.
    The second is of those whose body is no longer kept.
    """
    async with engine.reading(account_id) as (tx, account):
        endpoint = await read_endpoint(engine, tx, account, endpoint_id)
        retention = engine.settings.retention
        start = max(from_datetime(since), retention.history_since(tx.now))
        spans = [(state, start, retention.bodies_since(tx.now)) for state in _NOT_DELIVERED]
        counts = [
            await deliveries.count_never_delivered(tx, endpoint_id, span, _MAX_EXPIRED)
            for span in spans
        ]
    expired = Count(sum(count for count, _ in counts), all(whole for _, whole in counts))
    changed = 0
    if policy_of(engine.settings, account).on_edit == "cancel":
        earlier = models.Recovery(since, to_datetime(endpoint.changed_at), include_changed=True)
        async for found in _missed(engine, account, endpoint, earlier):
            changed += sum(each.created_at < endpoint.changed_at for each in found)
            if changed >= models.MAX_REMAINING:
                return Count(changed, False), expired
    return Count(changed, True), expired


def _first_time(missed: list[Delivery]) -> datetime | None:
    return to_datetime(missed[0].published_at) if missed else None


async def _missed(
    engine: Engine, account: Account, endpoint: Endpoint, recovery: models.Recovery
) -> AsyncIterator[list[Delivery]]:
    """The latest delivery of each missed event, in pages, in the order of publishing.

    Only an event whose first delivery failed or was cancelled can have been missed, so those are
    the rows that are read. Its latest delivery may be a resend from long after the range.
    """
    lane, policy = account.ledger.lanes[endpoint.id], policy_of(engine.settings, account)
    since, until = time_range(recovery.since, recovery.until)
    async with engine.store.read() as tx:
        made_before = await deliveries.first_made_before(tx, account.key, until)
    while since < until:
        async with engine.store.read() as tx:
            since = max(since, engine.settings.retention.bodies_since(tx.now))
            spans = history.spans_in("failed", lane, since, made_before)
            spans += history.spans_in("cancelled", lane, since, made_before)
            page, since = await _next_page(tx, endpoint, spans, since, until)
            found = [
                delivery
                for delivery in await deliveries.still_open(tx, page)
                if resending.was_missed(policy, apply_cuts(delivery, lane), endpoint, recovery)
                and await still_matches(tx, endpoint, delivery)
            ]
        yield found
        await asyncio.sleep(0)


async def _next_page(
    tx: Transaction, endpoint: Endpoint, spans: list[deliveries.Span], since: int, until: int
) -> tuple[list[deliveries.Latest], int]:
    """The oldest events of all the spans together, and the time at which the next page starts."""
    by_event: dict[str, deliveries.Latest] = {}
    # Turns are rewriting the rows that a cut has ended from pending to their final state. Reading
    # the pending rows first means that such a row can be seen twice, but cannot be missed.
    for span in sorted(spans, key=lambda span: span[0] != "pending"):
        rows = await deliveries.latest_by_first(tx, endpoint.id, span, (since, until), _SCAN)
        by_event |= {row.event_id: row for row in rows}
        if len(rows) == _SCAN:
            until = rows[-1].published_at + 1
    return [row for row in by_event.values() if row.published_at < until], until
