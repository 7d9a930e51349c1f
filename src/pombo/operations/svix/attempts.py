"""Attempts as Svix's API has them: each has an id, and they are listed by endpoint or message."""

import re

from msgspec import Struct

from pombo.domain.records import Account, Attempt, Delivery, Endpoint
from pombo.domain.refusal import not_found
from pombo.engine import Engine
from pombo.engine.unit_of_work import policy_of
from pombo.operations.svix import messages
from pombo.operations.svix.messages import Message
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.store import Transaction, endpoints
from pombo.store.access import audit
from pombo.store.driver import Row
from pombo.store.svix import history as stored
from pombo.store.svix.history import AttemptFilter, AttemptKey, EventFilter
from pombo.store.svix.scanning import Found, Window

ERASED = b"EXPUNGED"  # What Svix shows in place of a response that was erased.

_ID = re.compile(r"atmpt_([0-9a-f]{28})([0-9a-f]{1,15})n([0-9]{1,9})")


class Shown(Struct):
    attempt: Attempt
    delivery: Delivery
    body_kept: bool
    endpoint: Endpoint | None  # None if it has been removed.
    origin: str
    message: Message

    @property
    def id(self) -> str:
        return f"atmpt_{self.delivery.id.removeprefix('dlv_')}n{self.attempt.number}"


async def of_endpoint(
    engine: Engine,
    account_id: str,
    endpoint_id: str,
    window: Window,
    wanted: AttemptFilter,
    of_events: EventFilter,
    with_data: bool,
) -> Found[Shown]:
    async with engine.reading(account_id) as (tx, account):
        since = engine.settings.retention.history_since(tx.now)
        longest = policy_of(engine.settings, account).timeout + 2 * LEASE_MARGIN
        keys = await stored.attempts_of_endpoint(
            tx, endpoint_id, window.within(since - 1), wanted, of_events, since, longest
        )
        return await _load(engine, tx, account, keys, with_data)


async def of_message(
    engine: Engine,
    account_id: str,
    message: str,
    endpoint_id: str | None,
    window: Window,
    wanted: AttemptFilter,
    of_events: EventFilter,
) -> Found[Shown]:
    async with engine.reading(account_id) as (tx, account):
        event = await messages.read_event(engine, tx, account, message)
        keys = await stored.attempts_of_event(tx, event.id, endpoint_id, window, wanted, of_events)
        return await _load(engine, tx, account, keys, with_data=False)


async def get(engine: Engine, account_id: str, message: str, attempt_id: str) -> Shown:
    async with engine.reading(account_id) as (tx, account):
        key = await _key_of(engine, tx, account, message, attempt_id)
        found = await _load(engine, tx, account, Found([(0, key)], None), with_data=False)
    return found.values[0]


async def erase_response(engine: Engine, account_id: str, message: str, attempt_id: str) -> None:
    async with engine.locked(account_id) as (tx, locked):
        key = await _key_of(engine, tx, locked.account, message, attempt_id)
        await stored.replace_excerpt(tx, key, ERASED)
        event = await messages.read_event(engine, tx, locked.account, message)
        await audit.record(
            tx, "attempt.response_erased", locked.account, attempt_id, event.environment
        )


async def _key_of(
    engine: Engine, tx: Transaction, account: Account, message: str, attempt_id: str
) -> AttemptKey:
    event = await messages.read_event(engine, tx, account, message)
    if (parts := _ID.fullmatch(attempt_id)) and event.id == f"evt_{parts[1]}":
        key = event.id, int(parts[2], 16), int(parts[3])
        if await stored.attempts_with_keys(tx, [key]):
            return key
    raise not_found("attempt")


async def _load(
    engine: Engine, tx: Transaction, account: Account, keys: Found[Row], with_data: bool
) -> Found[Shown]:
    rows = await stored.attempts_with_keys(tx, keys.values)
    deliveries = keys.with_values(delivery for _, delivery in rows)
    found = await messages.beside_messages(engine, tx, deliveries, with_data)
    kept = await messages.kept_body_sizes(engine, tx, [each.event for each in found.values])
    [owned] = await engine.endpoints.load(tx, [account])
    origins = {}
    for endpoint_id in {delivery.endpoint_id for delivery in deliveries.values} - owned.keys():
        removed = await endpoints.environment_and_origin(tx, account.key, endpoint_id)
        origins[endpoint_id] = removed[1] if removed else ""

    def shown(attempt: Attempt, delivery: Delivery, message: Message) -> Shown:
        endpoint = owned.get(delivery.endpoint_id)
        origin = endpoint.origin if endpoint else origins[delivery.endpoint_id]
        return Shown(attempt, delivery, delivery.event_id in kept, endpoint, origin, message)

    return found.with_values(
        shown(*row, message) for row, message in zip(rows, found.values, strict=False)
    )
