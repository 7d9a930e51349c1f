"""Writing a transaction's changes, in bulk."""

from collections.abc import Iterable
from operator import attrgetter

import msgspec
from msgspec.structs import astuple

from pombo.domain.records import Account, Attempt, Delivery, Event, Hour, LogEntry
from pombo.rules.locked_account import Changes
from pombo.store import endpoints
from pombo.store.driver import Row, Transaction, Write
from pombo.store.history import tags
from pombo.store.turn import notices

_DELIVERY = Delivery.__struct_fields__

_EVENTS = Write("events", Event.__struct_fields__)
_BODIES = Write("bodies", ("event_id", "created_at", "body"))
_DELIVERIES = Write("deliveries", _DELIVERY)
_CHANGING = tuple(name for name in _DELIVERY[_DELIVERY.index("state") :] if name != "traceparent")
_PROGRESS = Write("deliveries", _CHANGING, ("event_id", "ordinal"))
_ATTEMPTS = Write("attempts", Attempt.__struct_fields__)
_HOURS = Write("hours", Hour.__struct_fields__)
_LOG = Write("endpoint_log", LogEntry.__struct_fields__)
_LEDGERS = Write("accounts", ("revision", "wake_at", "due_at", "backlog", "ledger"), ("key",))

# Days of probing a receiver that is down would otherwise add a thousand attempts to one delivery.
_DELETE_EARLIER_PROBES = """DELETE FROM attempts
    WHERE event_id = $1 AND ordinal = $2 AND number < $3 AND extra = 'not_taken'"""

_progress = attrgetter(*_PROGRESS.columns, *_PROGRESS.keys)
_encode = msgspec.json.Encoder().encode


async def write(
    tx: Transaction,
    changes: Changes,
    accounts: Iterable[Account],
    endpoint_rows: endpoints.EndpointCache,
) -> None:
    if changes.endpoints:
        await endpoint_rows.save(tx, changes.endpoints.values())
    await endpoints.remove(tx, changes.removed)
    await notices.add(tx, changes.notices)
    writes: dict[Write, list[Row]] = {
        _EVENTS: list(map(astuple, changes.events)),
        _BODIES: [(e.id, e.created_at, changes.bodies[e.id]) for e in changes.events],
        tags.INSERT: tags.rows_of(changes.events),
        _DELIVERIES: list(map(astuple, changes.created)),
        _PROGRESS: list(map(_progress, changes.updated)),
        _ATTEMPTS: [astuple(each.attempt) for each in changes.recorded],
        _HOURS: list(map(astuple, changes.hours)),
        _LOG: list(map(astuple, changes.log)),
        _LEDGERS: [
            (a.revision, a.wake_at, a.due_at, a.ledger.backlog, _encode(a.ledger).decode(), a.key)
            for a in accounts
        ],
    }
    if writes := {write: rows for write, rows in writes.items() if rows}:
        await tx.write_rows(writes)
    await tx.execute_each(_DELETE_EARLIER_PROBES, _probes_not_taken(changes))


def _probes_not_taken(changes: Changes) -> list[Row]:
    attempts = (each.attempt for each in changes.recorded)
    return [(a.event_id, a.ordinal, a.number) for a in attempts if a.extra == "not_taken"]
