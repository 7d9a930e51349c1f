"""Routes for messages."""

from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from pombo import models
from pombo.api.operation import Call, Routes
from pombo.api.svix import applications, views
from pombo.api.svix.applications import NewApplication
from pombo.api.svix.errors import SvixRefusal, unsupported
from pombo.api.svix.lists import History, Listing, Page
from pombo.api.svix.reading import (
    APP,
    ENDPOINT,
    MESSAGE,
    Body,
    Content,
    account_of,
    endpoint_of,
    query_of,
)
from pombo.api.svix.views import Json
from pombo.config import Settings
from pombo.domain import envelopes
from pombo.domain.records import Delivery
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.times import DAY, HOUR
from pombo.operations import history, publishing
from pombo.operations.svix import endpoints, event_types, messages

_OTHER_FIELDS_BYTES = 64 * 1024
_PING = "svix.ping"  # An example that needs no event type.
_ABSENT = Raw(b"null")
_JSON_TYPE = "application/json"

routes = Routes("Messages")


class _NewMessage(Body):
    event_type: models.TypeName
    payload: Raw = _ABSENT
    data: Raw = _ABSENT  # Svix also takes the payload under this name.
    event_id: models.Label | None = None
    channels: Annotated[list[models.Channel], Meta(max_length=models.MAX_CHANNELS)] | None = None
    tags: Annotated[list[models.Tag], Meta(max_length=models.MAX_TAGS)] | None = None
    application: NewApplication | None = None
    payload_retention_period: int | None = None
    payload_retention_hours: int | None = None
    transformations_params: dict[str, Any] | None = None
    deliver_at: Any = None


class _Example(Body):
    event_type: models.TypeName
    example_index: Annotated[int, Meta(ge=0)] | None = None
    payload: dict[str, Raw] | None = None


class _Destinations(Listing):
    expanded_statuses: bool = False


class _Sent(History):
    status: Literal[0, 1, 2, 3, 4] | None = None
    expanded_statuses: bool = False

    @property
    def states(self) -> list[models.DeliveryState]:
        failed: list[models.DeliveryState] = ["failed", "cancelled"]
        by_status: dict[int | None, list[models.DeliveryState]] = {
            None: ["pending", "sending", "delivered", *failed],
            views.SUCCESS: ["delivered"],
            views.PENDING: ["pending"],
            views.FAIL: failed[:1] if self.expanded_statuses else failed,
            views.SENDING: ["pending", "sending"],
            views.CANCELED: ["cancelled"],
        }
        return by_status[self.status]


def _refuse_what_pombo_lacks(new: _NewMessage, settings: Settings) -> None:
    if new.deliver_at is not None:
        raise unsupported("deliverAt", "delayed sending")
    for field, count, unit in (
        ("payloadRetentionPeriod", new.payload_retention_period, DAY),
        ("payloadRetentionHours", new.payload_retention_hours, HOUR),
    ):
        if count is not None and count * unit < settings.retention.bodies_us:
            kept = settings.retention.bodies
            raise invalid(field, f"this server keeps every payload for {kept}, which is longer.")


def _data_of(new: _NewMessage) -> Raw:
    """The SDKs' call for a raw payload sends its text, and perhaps its type, as parameters."""
    payload = new.data if new.payload is _ABSENT else new.payload
    if memoryview(payload)[0] != ord("{"):
        raise invalid("payload", "give a JSON object.")
    if not new.transformations_params:
        return payload
    others = {name: value for name, value in new.transformations_params.items() if value}
    raw = others.pop("rawPayload", None)
    if others not in ({}, {"headers": {"content-type": _JSON_TYPE}}):
        raise unsupported("transformationsParams", f"transformations, or types but {_JSON_TYPE}")
    if raw is None:
        return payload
    try:
        msgspec.json.decode(raw, type=Raw)
    except (msgspec.DecodeError, TypeError, RecursionError):
        raise invalid("transformationsParams.rawPayload", "Pombo sends only JSON.") from None
    return Raw(raw.encode())


def _idempotency_key(call: Call[Any]) -> str | None:
    """Svix takes any key. One that an event cannot have is replaced by its digest."""
    if not (key := call.headers.get(b"idempotency-key")):
        return None
    text = key.decode("latin-1")
    return text if len(text) <= models.MAX_NAME and text.isprintable() else sha256(key).hexdigest()


@routes.add(
    "POST",
    APP + "/msg",
    views.Message,
    body=_NewMessage,
    headers=("Idempotency-Key",),
    statuses=(202,),
    max_bytes=models.MAX_DATA_BYTES + _OTHER_FIELDS_BYTES,
    scope="publish",
)
async def create_message(call: Call[_NewMessage]) -> views.Message:
    engine, new, with_content = call.engine, call.input, query_of(call, Content).with_content
    _refuse_what_pombo_lacks(new, engine.settings)
    event = models.NewEvent(
        new.event_type,
        _data_of(new),
        idempotency_key=_idempotency_key(call),
        channels=new.channels,
        tags=new.tags,
        traceparent=call.traceparent,
    )
    try:
        accepted = await messages.publish(engine, call.path["app"], event, new.event_id)
    except Refusal as refusal:
        if refusal.code != "not_found" or new.application is None:
            raise
        await applications.get_or_create(call, new.application)
        accepted = await messages.publish(engine, call.path["app"], event, new.event_id)
    data: bytes | None = bytes(event.data) if with_content else None
    if with_content and not accepted.is_new:
        # A repeated key is answered with the first message, whatever this request held. A key
        # that can only publish is not shown a payload other than the one that it has just sent.
        first = await messages.get(engine, (await account_of(call)).id, accepted.event.id, True)
        data, with_content = first.data, call.is_admin or first.data == data
    return views.message(accepted.event, data, with_content)


@routes.add("GET", APP + "/msg", Page, scope="read")
async def list_messages(call: Call[None]) -> Page:
    query, account = query_of(call, History), await account_of(call)

    async def place_of(name: str) -> int:
        return (await messages.get(call.engine, account.id, name)).event.created_at

    window = (await query.window("descending", place_of)).within(*query.times)
    found = await messages.list_messages(
        call.engine, account.id, window, query.of_events, query.with_content
    )
    return query.page(found, lambda each: views.message(each.event, each.data, query.with_content))


@routes.add("GET", MESSAGE, views.Message, scope="read")
async def get_message(call: Call[None]) -> views.Message:
    with_content, account = query_of(call, Content).with_content, await account_of(call)
    found = await messages.get(call.engine, account.id, call.path["message"], with_content)
    return views.message(found.event, found.data, with_content)


@routes.add("DELETE", MESSAGE + "/content", None)
async def expunge_message(call: Call[None]) -> None:
    account = await account_of(call)
    found = await messages.get(call.engine, account.id, call.path["message"])
    await history.delete_event(call.engine, account.id, found.event.id)


@routes.add("GET", MESSAGE + "/endpoint", Page, scope="read")
async def list_destinations(call: Call[None]) -> Page:
    query, account = query_of(call, _Destinations), await account_of(call)
    latest = await messages.latest_deliveries(call.engine, account.id, call.path["message"])
    owned = await endpoints.of_account(call.engine, account.id)
    window = await query.window("ascending")
    return query.page(
        window.pick((each.created_at, each) for each in owned.values() if each.id in latest),
        lambda each: (
            views.endpoint(each, call.is_admin)
            | views.progress(latest[each.id], query.expanded_statuses)
        ),
    )


@routes.add("GET", ENDPOINT + "/msg", Page, scope="read")
async def list_messages_of_endpoint(call: Call[None]) -> Page:
    query = query_of(call, _Sent)
    account, endpoint = await endpoint_of(call)
    found = await messages.list_sent_to(
        call.engine,
        account.id,
        endpoint.id,
        (await query.window("descending")).within(*query.times),
        query.of_events,
        query.states,
        attempted={views.PENDING: False, views.SENDING: True}.get(query.status or 0),
        published_after=query.times[0],
        with_data=query.with_content,
    )

    def view(item: tuple[messages.Message, Delivery]) -> Json:
        message, delivery = item
        shown = views.message(message.event, message.data, query.with_content).as_json()
        return shown | views.progress(delivery, query.expanded_statuses)

    return query.page(found, view)


@routes.add("POST", MESSAGE + "/endpoint/{endpoint}/resend", Json, statuses=(202,))
async def resend(call: Call[None]) -> Json:
    account, endpoint = await endpoint_of(call)
    await messages.resend(call.engine, account.id, call.path["message"], endpoint)
    return {}


@routes.add("POST", ENDPOINT + "/send-example", views.Message, body=_Example)
async def send_example(call: Call[_Example]) -> views.Message:
    account, endpoint = await endpoint_of(call)
    example = call.input.event_type, await _example_data(call)
    queued, _ = await publishing.queue_test(call.engine, account.id, endpoint.id, example)
    sent = await messages.get(call.engine, account.id, queued.event_id)
    return views.message(sent.event, None, with_content=False)


async def _example_data(call: Call[_Example]) -> bytes:
    if call.input.payload is not None:
        envelopes.check_data(data := msgspec.json.encode(call.input.payload))
        return data
    if call.input.event_type == _PING:
        return b'{"success":true}'
    entry = await event_types.get(call.engine, call.input.event_type)
    examples = [bytes(each) for each in event_types.examples_in(entry.schema)]
    if entry.example != "null":
        examples[:1] = [entry.example.encode()]
    if (index := call.input.example_index or 0) < len(examples):
        return examples[index]
    detail = "This event type has no such example. Add one under `examples` in its schema."
    raise SvixRefusal(400, "invalid_scheme", detail)
