"""Routes for events."""

from contextlib import suppress

import msgspec

from pombo import models
from pombo.api import wire
from pombo.api.operation import ACCOUNT, Call, Reply, Routes
from pombo.domain.refusal import Refusal, invalid
from pombo.operations import history, outbox_rejects, publishing
from pombo.operations.paging import Paging

_OTHER_FIELDS_BYTES = 64 * 1024

routes = Routes("Events")

# Some JSON writers produce lone surrogates, NaN or Infinity, which the parser refuses even when it
# is only skipping a value. Each maps to valid JSON of the same length, so offsets do not move.
_UNSKIPPABLE = {rb"\ud": rb"\u0", rb"\uD": rb"\u0", b"NaN": b"111", b"Infinity": b"11111111"}


class _UnreadBatch(models.Input):
    events: msgspec.Raw


# msgspec checks a list's length only when it has built all of it, but it skips whatever an array
# has beyond a struct's fields. So this struct is a list that stops at one event too many.
_FirstEvents = msgspec.defstruct(
    "_FirstEvents",
    [(f"event_{number}", msgspec.Raw, None) for number in range(models.MAX_BATCH_EVENTS + 1)],
    array_like=True,
)


def _events_in(body: bytes) -> list[msgspec.Raw]:
    array = wire.decode_body(body, _UnreadBatch).events
    if memoryview(array)[0] != ord("["):
        raise invalid("events", "give an array.")
    first = msgspec.structs.astuple(wire.decode_body(array, _FirstEvents))
    return list(filter(None, first))


def _split_batch(body: bytes) -> list[msgspec.Raw]:
    """Split a batch into each event's bytes, so that an event with bad JSON can fail alone."""
    with suppress(Refusal):
        return _events_in(body)
    masked = body
    for text, stand_in in _UNSKIPPABLE.items():
        masked = masked.replace(text, stand_in)
    events, end = [], 0
    for event in _events_in(masked):
        start = masked.index(event, end)
        end = start + len(event)
        events.append(msgspec.Raw(body[start:end]))
    return events


@routes.add(
    "POST",
    ACCOUNT + "/events",
    models.Published,
    body=models.NewEvent,
    headers=("Idempotency-Key", "traceparent"),
    statuses=(202, 200),
    refusals=(409,),
    max_bytes=models.MAX_DATA_BYTES + _OTHER_FIELDS_BYTES,
    scope="publish",
)
async def publish(call: Call[models.NewEvent]) -> Reply:
    """Publish an event. The answer comes once it is on disk; a repeated key answers 200."""
    new = call.input
    if (header := call.headers.get(b"idempotency-key")) is not None:
        try:
            key = msgspec.convert(header.decode(), models.Label)
        except ValueError:
            raise invalid("Idempotency-Key", "give 1 to 256 printable characters.") from None
        if new.idempotency_key not in (None, key):
            raise invalid("idempotency_key", "it differs from the header; give one of the two.")
        new.idempotency_key = key
    new.traceparent = new.traceparent or call.traceparent
    event, is_new = await publishing.publish(call.engine, call.account, new)
    return Reply(202 if is_new else 200, event)


@routes.add(
    "POST",
    "/v1/events/batch",
    models.BatchResults,
    body=models.Batch,
    decode=_split_batch,
    headers=("traceparent",),
    statuses=(202,),
    max_bytes=models.MAX_BATCH_BYTES,
    scope="publish",
)
async def publish_batch(call: Call[list[msgspec.Raw]]) -> models.BatchResults:
    """Publish up to 1,000 events, for any accounts. A bad event fails alone."""
    if len(call.input) > models.MAX_BATCH_EVENTS:
        raise Refusal("too_large", "`events`: a batch can have 1,000 events at most.")
    traceparent = call.traceparent
    batch = [_read(raw, traceparent) for raw in call.input]
    results = await publishing.publish_batch(call.engine, batch)
    return models.BatchResults(
        [models.Refused(wire.problem(r)) if isinstance(r, Refusal) else r for r in results]
    )


def _read(raw: msgspec.Raw, traceparent: str | None) -> models.BatchEvent | Refusal:
    try:
        event: models.BatchEvent = wire.decode_body(raw, models.BatchEvent)
    except Refusal as refusal:
        return refusal
    event.traceparent = event.traceparent or traceparent
    return event


@routes.add("GET", ACCOUNT + "/events/{id}", models.EventDetail, scope="read")
async def get_event(call: Call[None]) -> models.EventDetail:
    """Get an event with its deliveries and, while it is kept, its exact body."""
    return await history.get_event(call.engine, call.account, call.id)


@routes.add("DELETE", ACCOUNT + "/events/{id}", None)
async def delete_event(call: Call[None]) -> None:
    """Erase an event's body, tags and response excerpts, and cancel its pending deliveries."""
    await history.delete_event(call.engine, call.account, call.id)


@routes.add(
    "GET", "/v1/outbox/rejects", models.Page[models.OutboxReject], query=Paging, scope="read"
)
async def list_outbox_rejects(call: Call[Paging]) -> models.Page[models.OutboxReject]:
    """List the outbox rows that were set aside, each with the start of its data."""
    return await outbox_rejects.list_rejects(call.engine, call.input)


@routes.add("POST", "/v1/outbox/rejects/{id}/retry", models.Event)
async def retry_outbox_reject(call: Call[None]) -> models.Event:
    """Publish an outbox row that was set aside. If it is refused again, it stays."""
    return await outbox_rejects.retry(call.engine, call.id)


@routes.add("DELETE", "/v1/outbox/rejects/{id}", None)
async def dismiss_outbox_reject(call: Call[None]) -> None:
    """Delete an outbox row that was set aside."""
    await outbox_rejects.dismiss_reject(call.engine, call.id)
