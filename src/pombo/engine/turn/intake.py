"""Checking events before a turn, and accepting them in it."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from pombo.checker import Check
from pombo.config import Settings
from pombo.domain import envelopes
from pombo.domain.ids import checked_id, new_event_id
from pombo.domain.records import Event
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.domain.times import from_datetime
from pombo.domain.traceparents import read_traceparent
from pombo.engine.turn import svix_names
from pombo.engine.turn.inbox import Accepted, Answer
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.models import NOTICES_ACCOUNT, BatchEvent, NewEvent
from pombo.rules import publishing, routing
from pombo.rules.publishing import Publication
from pombo.store.history import events
from pombo.store.turn.outbox import Entry

_TIMES = range(*(from_datetime(end.replace(tzinfo=UTC)) for end in (datetime.min, datetime.max)))  # noqa: DTZ901


def choose_environment(settings: Settings, name: str | None) -> str:
    if name is not None and name not in settings.environments:
        raise invalid("environment", f"use one of {', '.join(settings.environments)}.")
    return name or settings.environments[0]


def check(context: NodeContext, account_id: str, new: NewEvent) -> Publication:
    """Make the checks that need no lock, except for the schema's, which is `check_schema`."""
    if account_id == NOTICES_ACCOUNT:
        raise invalid("account", "it is reserved for Pombo's own notices. Publish to another.")
    return _publication(context, account_id, new)


def check_schema(context: NodeContext, publication: Publication) -> Check | None:
    """Refuse data that does not fit its type's schema, or return a check that is still running."""
    schema = context.cache.schemas.get(publication.type)
    if schema is None or context.checker.passes_at_once(schema, publication.data):
        return None
    return context.checker.start(publication.account_id, schema, publication.data)


def _publication(context: NodeContext, account_id: str, new: NewEvent) -> Publication:
    data = bytes(new.data)
    envelopes.check_data(data)
    occurred_at = None if new.occurred_at is None else from_datetime(new.occurred_at)
    if occurred_at is not None and occurred_at not in _TIMES:
        raise invalid("occurred_at", "in UTC it must fall in the years 1 to 9999.")
    return Publication(
        # The id is fixed now, so that the event can be looked for after a commit with no answer.
        id=new_event_id(time.time_ns() // 1000, context.random),
        account_id=checked_id("account", account_id),
        type=new.type,
        environment=choose_environment(context.settings, new.environment),
        data=data,
        occurred_at=occurred_at,
        idempotency_key=new.idempotency_key,
        channels=new.channels and routing.without_repeats(new.channels),
        tags=new.tags and routing.without_repeats(new.tags),
        traceparent=read_traceparent(new.traceparent) if context.tracing else None,
    )


def check_entry(context: NodeContext, entry: Entry) -> Publication | None:
    """An outbox row, held to the same rules as a request. None while its schema is checked."""
    publication = check(context, entry.account, read_entry(entry))
    schema = context.cache.schemas.get(publication.type)
    passed = schema is None or context.outbox_checks.has_passed(entry.id, schema, publication)
    return publication if passed else None


def check_notice(context: NodeContext, entry: Entry) -> Publication:
    """A notice may go to the reserved account, and the catalogue does not apply to it."""
    return _publication(context, entry.account, read_entry(entry))


def read_entry(entry: Entry) -> BatchEvent:
    if entry.data is None:
        raise envelopes.too_large()
    try:
        data = msgspec.json.decode(entry.data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise invalid("data", f"it is not JSON that can be read ({error}).") from None
    try:
        occurred_at = entry.occurred_at and datetime.fromisoformat(entry.occurred_at)
    except ValueError:
        raise invalid("occurred_at", "it must fall in the years 1 to 9999.") from None
    fields = msgspec.structs.asdict(entry) | {"data": data, "occurred_at": occurred_at}
    for name, example in (("channels", '["eu", "shop_1"]'), ("tags", '["order:1234"]')):
        try:
            fields[name] = msgspec.json.decode(getattr(entry, name) or "null")
        except (msgspec.DecodeError, RecursionError):
            raise invalid(name, f"write a JSON array of names, such as {example}.") from None
    del fields["id"]
    try:
        return msgspec.convert(fields, BatchEvent)
    except msgspec.ValidationError as error:
        raise Refusal.of_input(error) from None


def keys_of(publications: Iterable[Publication]) -> list[tuple[str, str]]:
    """The pairs of an account's id and an idempotency key that these publications have."""
    return list({(e.account_id, e.idempotency_key) for e in publications if e.idempotency_key})


async def accept(
    unit: UnitOfWork,
    publications: Sequence[Publication],
    in_doubt: list[str],
    keyed: list[Event] | None = None,
) -> list[Answer]:
    """One answer for each publication. An account that the unit has not locked does not exist.

    `keyed` has the stored events with the same idempotency keys, if they have been read already.
    """
    tx, locked_accounts = unit.tx, unit.locked_accounts
    if keyed is None:
        keyed = await events.with_keys(tx, keys_of(publications))
    if keyed:
        account_keys = {locked.account.key for locked in locked_accounts.values()}
        keyed = [event for event in keyed if event.account in account_keys]
    kept_since = unit.context.settings.retention.history_since(tx.now)
    lapsed = svix_names.lapsed_keys(unit, keyed, publications)
    lapsed |= {event.id for event in keyed if event.created_at < kept_since}
    await events.free_keys(tx, list(lapsed))
    first = {(e.account, e.idempotency_key): e for e in keyed if e.id not in lapsed}
    # An earlier call in this transaction may have made events that are not written yet.
    first |= {(e.account, e.idempotency_key): e for e in unit.changes.events if e.idempotency_key}
    committed = {e.id: e for e in await events.with_ids(tx, in_doubt)} if in_doubt else {}
    external_ids = svix_names.ExternalIds()
    await external_ids.read(unit, publications, kept_since)

    def answer(publication: Publication) -> Answer:
        locked = locked_accounts.get(publication.account_id)
        if locked is None:
            return not_found("account")
        if publication.id in committed:
            return Accepted(committed[publication.id], None, is_new=True)
        if publication.svix_name and publication.svix_name not in locked.account.svix_names:
            return not_found("account")
        key = locked.account.key, publication.idempotency_key
        if key in first:
            # Svix answers a repeated key as it did the first time, whatever the request holds.
            if publication.svix_name or first[key].digest == publication.digest():
                return Accepted(first[key], None, is_new=False)
            detail = (
                "`idempotency_key`: it was used with another type, environment, channels or data."
            )
            return Refusal("idempotency_conflict", detail)
        if publication.external_id and (
            repeat := external_ids.take(key[0], publication.external_id)
        ):
            return repeat
        event, deliveries = publishing.publish(locked, publication)
        if publication.idempotency_key:
            first[key] = event
        return Accepted(event, deliveries, is_new=True)

    return list(map(answer, publications))
