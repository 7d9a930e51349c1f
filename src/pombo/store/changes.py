"""Writing a transaction's changes, in bulk."""

from operator import attrgetter

from msgspec.structs import astuple

from pombo.rules.book import Changes
from pombo.rules.records import Attempt, Delivery, Event, Hour, LogEntry
from pombo.store import endpoints, outbox
from pombo.store.columns import insert
from pombo.store.driver import Transaction

_INSERT_EVENT = insert("events", Event.__struct_fields__)
_INSERT_BODY = insert("bodies", ("event_id", "created_at", "body"))
_INSERT_DELIVERY = insert("deliveries", Delivery.__struct_fields__)
_INSERT_ATTEMPT = insert("attempts", Attempt.__struct_fields__)
_INSERT_HOUR = insert("hours", Hour.__struct_fields__)
_INSERT_LOG = insert("endpoint_log", LogEntry.__struct_fields__)

_PROGRESS = Delivery.__struct_fields__[Delivery.__struct_fields__.index("state") :]
_UPDATE_DELIVERY = f"""UPDATE deliveries
    SET {", ".join(f"{name} = ${number}" for number, name in enumerate(_PROGRESS, 3))}
    WHERE event_id = $1 AND ordinal = $2"""
_progress = attrgetter("event_id", "ordinal", *_PROGRESS)


async def write(tx: Transaction, changes: Changes, endpoint_rows: endpoints.Endpoints) -> None:
    if changes.events:
        bodies = [(e.id, e.created_at, changes.bodies[e.id]) for e in changes.events]
        await tx.execute_each(_INSERT_EVENT, list(map(astuple, changes.events)))
        await tx.execute_each(_INSERT_BODY, bodies)
    await tx.execute_each(_INSERT_DELIVERY, list(map(astuple, changes.created)))
    await tx.execute_each(_UPDATE_DELIVERY, list(map(_progress, changes.updated)))
    await tx.execute_each(_INSERT_ATTEMPT, [astuple(each.attempt) for each in changes.recorded])
    await tx.execute_each(_INSERT_HOUR, list(map(astuple, changes.hours)))
    await tx.execute_each(_INSERT_LOG, list(map(astuple, changes.log)))
    await endpoint_rows.save(tx, changes.endpoints.values())
    await endpoints.remove(tx, changes.removed)
    await outbox.add_notices(tx, changes.notices)
