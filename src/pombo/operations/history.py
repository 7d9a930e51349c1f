"""Operations that read what happened, and the one that erases an event.

Data older than its retention period is hidden here, even if it has not been deleted yet.
"""

from typing import get_args

from msgspec.structs import asdict

from pombo import models
from pombo.domain.ids import checked_id, split_delivery_id
from pombo.domain.matching import TypePatterns
from pombo.domain.records import Account, Attempt, Delivery, Event, Lane
from pombo.domain.refusal import not_found
from pombo.domain.times import MINUTE, to_datetime
from pombo.engine import Engine
from pombo.operations import explaining, views
from pombo.operations.paging import Paging, TimedPaging, time_range
from pombo.rules import publishing
from pombo.rules.locked_account import apply_cuts, ending
from pombo.store import Transaction, accounts, endpoints
from pombo.store.access import audit
from pombo.store.history import deliveries, events, tags
from pombo.store.history.deliveries import Span


class DeliveryQuery(TimedPaging):
    state: models.DeliveryState | None = None
    event_type: models.TypePattern | None = None


class AttemptQuery(Paging):
    """Only the attempts of the last minute can be listed."""

    since: models.Time | None = None
    account: models.AccountId | None = None


async def read_event(engine: Engine, tx: Transaction, account: Account, event_id: str) -> Event:
    since = engine.settings.retention.history_since(tx.now)
    for event in await events.with_ids(tx, [checked_id("event", event_id)]):
        if event.account == account.key and event.created_at >= since:
            return event
    raise not_found("event")


async def read_body(engine: Engine, tx: Transaction, event: Event) -> bytes | None:
    if event.created_at < engine.settings.retention.bodies_since(tx.now):
        return None
    return (await events.bodies(tx, [event.id])).get(event.id)


async def read_delivery(
    engine: Engine, tx: Transaction, account: Account, delivery_id: str
) -> tuple[Delivery, bool]:
    """One of the account's deliveries, and whether its body is kept."""
    retention = engine.settings.retention
    delivery = await deliveries.get(tx, *split_delivery_id(delivery_id))
    if (
        delivery is None
        or delivery.published_at < retention.history_since(tx.now)
        or not await endpoints.environment_and_origin(tx, account.key, delivery.endpoint_id)
    ):
        raise not_found("delivery")
    body_kept = await events.has_body(tx, delivery.event_id, retention.bodies_since(tx.now))
    return _as_it_stands(account, delivery), body_kept


async def deliveries_of(tx: Transaction, account: Account, event: Event) -> list[Delivery]:
    return [_as_it_stands(account, each) for each in await deliveries.of_events(tx, [event.id])]


def _as_it_stands(account: Account, delivery: Delivery) -> Delivery:
    return apply_cuts(delivery, account.ledger.lanes.get(delivery.endpoint_id))


def spans_in(state: models.DeliveryState, lane: Lane | None, since: int, until: int) -> list[Span]:
    """The ranges of rows that hold an endpoint's deliveries in this state.

    A cut ends deliveries before their rows are rewritten. Until then, a row that is stored as
    pending and is older than the cut counts as failed or cancelled.
    """
    spans: list[Span] = []
    start = since
    for cut in lane.cuts if lane else ():
        if ending(cut.reason) == state:
            spans.append(("pending", start, min(cut.at, until)))
        start = max(since, cut.at)
    return [*spans, (state, start if state == "pending" else since, until)]


async def get_event(engine: Engine, account_id: str, event_id: str) -> models.EventDetail:
    async with engine.reading(account_id) as (tx, account):
        event = await read_event(engine, tx, account, event_id)
        published = views.published(event, await deliveries_of(tx, account, event))
        body = await read_body(engine, tx, event)
    return models.EventDetail(**asdict(published), body=None if body is None else body.decode())


async def delete_event(engine: Engine, account_id: str, event_id: str) -> None:
    async with engine.locked(account_id) as (tx, locked):
        event = await read_event(engine, tx, locked.account, event_id)
        publishing.withdraw(locked, await deliveries.of_events(tx, [event.id]))
        await events.erase_bodies(tx, [event.id])
        await tags.erase(tx, event)
        await audit.record(tx, "event.erased", locked.account, event)


async def get_delivery(engine: Engine, account_id: str, delivery_id: str) -> models.DeliveryDetail:
    async with engine.reading(account_id) as (tx, account):
        delivery, body_kept = await read_delivery(engine, tx, account, delivery_id)
        [detail] = await explaining.detailed(engine, tx, account, [delivery], body_kept)
    return detail


async def list_deliveries(
    engine: Engine, account_id: str, endpoint_id: str, query: DeliveryQuery
) -> models.Page[models.ListedDelivery]:
    """A removed endpoint's deliveries stay readable."""
    async with engine.reading(account_id) as (tx, account):
        if not await endpoints.environment_and_origin(
            tx, account.key, checked_id("endpoint", endpoint_id)
        ):
            raise not_found("endpoint")
        lane, bounds = account.ledger.lanes.get(endpoint_id), _bounds(engine, tx, query)
        states = [query.state] if query.state else get_args(models.DeliveryState)
        rows = await deliveries.newest(
            tx,
            endpoint_id,
            [span for state in states for span in spans_in(state, lane, *bounds)],
            query.event_type,
            engine.settings.retention.history_since(tx.now),
            query.limit + 1,
        )
        page = query.page(rows, lambda row: [row.created_at], lambda row: row)
        return models.Page(await explaining.listed(tx, account, page.data), page.next_cursor)


async def list_deliveries_of_event(
    engine: Engine, account_id: str, endpoint_id: str, event_id: str, query: DeliveryQuery
) -> list[models.ListedDelivery]:
    """Those of one event's deliveries to an endpoint that pass the filters, newest first."""
    types, times = TypePatterns([query.event_type or "*"]), range(*query.times())
    async with engine.reading(account_id) as (tx, account):
        event = await read_event(engine, tx, account, event_id)
        rows = [
            each
            for each in reversed(await deliveries_of(tx, account, event))
            if each.endpoint_id == endpoint_id
            and query.state in (None, each.state)
            and types.match(each.event_type)
            and each.created_at in times
        ]
        return await explaining.listed(tx, account, rows)


async def list_attempts(engine: Engine, query: AttemptQuery) -> models.Page[models.RecentAttempt]:
    retention = engine.settings.retention
    async with engine.store.read() as tx:
        only = await accounts.get(tx, query.account) if query.account else None
        if query.account and not only:
            raise not_found("account")
        since = max(time_range(query.since, None)[0], tx.now - MINUTE)
        recorded_before, key_before = query.place(2)
        rows = await deliveries.recent_attempts(
            tx, only.key if only else None, since, (recorded_before, key_before), query.limit + 1
        )
        owners = await accounts.with_keys(tx, list({attempt.account for attempt, *_ in rows}))

    def view(attempt: Attempt, delivery: Delivery, has_body: bool) -> models.RecentAttempt:
        owner = owners[attempt.account]
        body_kept = has_body and delivery.published_at >= retention.bodies_since(tx.now)
        return models.RecentAttempt(
            owner.id,
            to_datetime(attempt.recorded_at),
            views.delivery(_as_it_stands(owner, delivery)),
            views.attempt(attempt, body_kept),
        )

    page = query.page(rows, lambda row: [row[0].recorded_at, row[0].account], lambda row: row)
    since = retention.history_since(tx.now)
    kept = [row for row in page.data if row[0].account in owners and row[1].published_at >= since]
    return models.Page([view(*row) for row in kept], page.next_cursor)


def _bounds(engine: Engine, tx: Transaction, query: TimedPaging) -> tuple[int, int]:
    since, until = query.times()
    return max(since, engine.settings.retention.history_since(tx.now)), min(until, query.before())
