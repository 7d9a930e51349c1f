"""Events, as they are published and as they are shown."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from pombo.models.common import (
    MAX_CHANNELS,
    MAX_TAGS,
    AccountId,
    Channel,
    Input,
    Label,
    Problem,
    Tag,
    Time,
    TypeName,
)
from pombo.models.deliveries import Delivery

MAX_DATA_BYTES = 1024 * 1024
MAX_BATCH_BYTES = 10 * 1024 * 1024
MAX_BATCH_EVENTS = 1000


class NewEvent(Input):
    type: TypeName
    data: Raw
    environment: Label | None = None
    occurred_at: Time | None = None
    idempotency_key: Label | None = None
    channels: Annotated[list[Channel], Meta(max_length=MAX_CHANNELS)] | None = None
    tags: Annotated[list[Tag], Meta(max_length=MAX_TAGS)] | None = None
    traceparent: str | None = None


class BatchEvent(NewEvent, kw_only=True):
    account: AccountId


class Batch(Input):
    events: Annotated[list[BatchEvent], Meta(max_length=MAX_BATCH_EVENTS)]


class Event(Struct):
    id: str
    type: str
    environment: str
    occurred_at: datetime
    created_at: datetime
    idempotency_key: str | None
    channels: list[str] | None = None
    tags: list[str] = []


class Published(Event, kw_only=True):
    deliveries: list[Delivery]


class EventDetail(Published, kw_only=True):
    body: str | None


class Refused(Struct):
    error: Problem


# msgspec has no untagged unions of structs, so this one is written out for the OpenAPI document.
_EITHER = [{"$ref": f"#/components/schemas/{name}"} for name in ("Published", "Refused")]


class BatchResults(Struct):
    """One result for each event, in the order they were given: `Published` or `Refused`."""

    results: list[Annotated[Any, Meta(extra_json_schema={"anyOf": _EITHER})]]
