"""Messages: events that are published under an application's name, and listed with their data."""

from collections.abc import Sequence

from msgspec import Struct

from pombo import models
from pombo.domain import envelopes
from pombo.domain.ids import is_id
from pombo.domain.records import Account, Delivery, Endpoint, Event
from pombo.domain.refusal import Refusal, not_found
from pombo.domain.times import NEVER
from pombo.engine import Engine
from pombo.engine.turn import intake
from pombo.engine.turn.inbox import Accepted
from pombo.operations import history, publishing
from pombo.operations import resending as resend_operations
from pombo.operations.svix import applications
from pombo.rules import resending
from pombo.rules.locked_account import apply_cuts
from pombo.store import Transaction
from pombo.store.access import audit
from pombo.store.history import events, search
from pombo.store.svix import history as stored
from pombo.store.svix.history import EventFilter
from pombo.store.svix.scanning import Found, Window

_MAX_REMEMBERED_NAMES = 100_000
_MAX_PAGE_BYTES = 8 * 1024 * 1024


class Message(Struct):
    event: Event
    data: bytes | None = None  # None if it was not asked for, or is no longer kept.


async def publish(
    engine: Engine, application: str, new: models.NewEvent, external_id: str | None
) -> Accepted:
    """To save a query, this guesses which account has the name, and the turn checks the guess."""

    async def publish_to(account_id: str) -> Accepted:
        engine.inbox.admit(account_id)
        publication = intake.check(engine.context, account_id, new)
        publication.svix_name, publication.external_id = application, external_id
        return await publishing.submit(engine, publication)

    remembered = engine.svix_names
    try:
        return await publish_to(remembered.get(application, application))
    except Refusal as refusal:
        if refusal.code not in ("not_found", "account_set_aside"):
            raise
    if len(remembered) > _MAX_REMEMBERED_NAMES:
        remembered.clear()
    account_id = remembered[application] = (await applications.get(engine, application)).id
    return await publish_to(account_id)


async def read_event(engine: Engine, tx: Transaction, account: Account, name: str) -> Event:
    """By its id, or else by the `eventId` that it was published with."""
    found = await events.with_ids(tx, [name]) if is_id("event", name) else []
    if name.isprintable():
        found += await events.with_external_ids(tx, [(account.key, name)])
    for event in found:
        kept = event.created_at >= engine.settings.retention.history_since(tx.now)
        if kept and event.account == account.key:
            return event
    raise not_found("message")


async def get(engine: Engine, account_id: str, name: str, with_data: bool = False) -> Message:
    async with engine.reading(account_id) as (tx, account):
        event = await read_event(engine, tx, account, name)
        found = await with_their_data(engine, tx, Found([(0, event)], None), with_data)
    return found.values[0]


async def kept_body_sizes(engine: Engine, tx: Transaction, found: list[Event]) -> dict[str, int]:
    since = engine.settings.retention.bodies_since(tx.now)
    return await search.body_sizes(tx, [event.id for event in found if event.created_at >= since])


async def with_their_data(
    engine: Engine, tx: Transaction, found: Found[Event], with_data: bool
) -> Found[Message]:
    """The page is cut short if its data would take too much memory."""
    bodies: dict[str, bytes] = {}
    if with_data:
        sizes = await kept_body_sizes(engine, tx, found.values)
        total = 0
        for count, (place, event) in enumerate(found.items[:-1], 1):
            if (total := total + sizes.get(event.id, 0)) > _MAX_PAGE_BYTES:
                found = Found(found.items[:count], place)
                break
        bodies = await events.bodies(tx, [each.id for each in found.values if each.id in sizes])
    return found.with_values(
        Message(each, (body := bodies.get(each.id)) and envelopes.data_of(each.envelope, body))
        for each in found.values
    )


async def beside_messages(
    engine: Engine, tx: Transaction, found: Found[Delivery], with_data: bool
) -> Found[Message]:
    """The message of each delivery. Like `with_their_data`, it may give a shorter page."""
    by_id = {e.id: e for e in await events.with_ids(tx, [d.event_id for d in found.values])}
    of_deliveries = found.with_values(by_id[delivery.event_id] for delivery in found.values)
    return await with_their_data(engine, tx, of_deliveries, with_data)


async def list_messages(
    engine: Engine, account_id: str, window: Window, wanted: EventFilter, with_data: bool
) -> Found[Message]:
    async with engine.reading(account_id) as (tx, account):
        since = engine.settings.retention.history_since(tx.now)
        found = await stored.events(tx, account.key, window.within(since - 1), wanted, since)
        return await with_their_data(engine, tx, found, with_data)


async def list_sent_to(
    engine: Engine,
    account_id: str,
    endpoint_id: str,
    window: Window,
    wanted: EventFilter,
    states: Sequence[models.DeliveryState],
    attempted: bool | None,
    published_after: int,
    with_data: bool,
) -> Found[tuple[Message, Delivery]]:
    """An endpoint's messages, each with its latest delivery and at that delivery's place."""
    async with engine.reading(account_id) as (tx, account):
        lane = account.ledger.lanes.get(endpoint_id)
        since = max(published_after + 1, engine.settings.retention.history_since(tx.now))
        spans = [span for state in states for span in history.spans_in(state, lane, since, NEVER)]
        found = await stored.latest_deliveries(
            tx, endpoint_id, window, spans, wanted, since, attempted
        )
        messages = await beside_messages(engine, tx, found, with_data)
    deliveries = (apply_cuts(delivery, lane) for delivery in found.values)
    return messages.with_values(zip(messages.values, deliveries, strict=False))


async def latest_deliveries(engine: Engine, account_id: str, name: str) -> dict[str, Delivery]:
    """A message's latest delivery to each endpoint, by the endpoint's id."""
    async with engine.reading(account_id) as (tx, account):
        event = await read_event(engine, tx, account, name)
        return {each.endpoint_id: each for each in await history.deliveries_of(tx, account, event)}


async def resend(engine: Engine, account_id: str, name: str, endpoint: Endpoint) -> None:
    """Resend a delivery that has ended. One that is waiting for a retry is tried now instead."""
    latest = (await latest_deliveries(engine, account_id, name)).get(endpoint.id)
    if latest is None:
        raise Refusal("not_resendable", "This message was never meant for this endpoint.")
    async with engine.locked(account_id) as (tx, locked):
        latest, _ = await history.read_delivery(engine, tx, locked.account, latest.id)
        if resending.hasten(locked, latest):
            await audit.record(tx, "delivery.resent", locked.account, endpoint, delivery=latest.id)
            return
    await resend_operations.resend(engine, account_id, latest.id)


async def recover(
    engine: Engine, account_id: str, endpoint_id: str, recovery: models.Recovery
) -> None:
    """Queue all that was missed, or refuse, so that the caller knows to ask again."""
    while True:
        done = await resend_operations.recover(engine, account_id, endpoint_id, recovery)
        if done.next_since is None:
            return
        if done.next_since == recovery.since:
            detail = "The backlog has no room for the rest. Ask again when some has been delivered."
            raise Refusal("backlog_limit", detail, resending.BACKLOG_RETRY_S)
        recovery.since = done.next_since
