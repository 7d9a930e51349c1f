"""Calls on events and their deliveries."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NotRequired, TypedDict

import msgspec

from pombo.client.encoding import as_json
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, endpoint_route, json_of, route
from pombo.models import (
    Batch,
    BatchEvent,
    Delivery,
    DeliveryDetail,
    DeliveryState,
    EventDetail,
    ListedDelivery,
    NewEvent,
    Page,
    Problem,
    Published,
    RecentAttempt,
    Refused,
)


class BatchItem(TypedDict):
    account: str
    type: str
    data: Any
    environment: NotRequired[str | None]
    occurred_at: NotRequired[datetime | None]
    idempotency_key: NotRequired[str | None]
    channels: NotRequired[list[str] | None]
    tags: NotRequired[list[str] | None]
    traceparent: NotRequired[str | None]


class _Results(msgspec.Struct):
    results: list[msgspec.Raw]


class _Outcome(msgspec.Struct):
    error: Problem | None = None


def _read_results(content: bytes) -> list[Published | Refused]:
    def read(result: msgspec.Raw) -> Published | Refused:
        error = msgspec.json.decode(result, type=_Outcome).error
        return Refused(error) if error else msgspec.json.decode(result, type=Published)

    return [read(result) for result in msgspec.json.decode(content, type=_Results).results]


def _key(given: str | None) -> str:
    """Every event gets an idempotency key, so that its request is safe to repeat."""
    return os.urandom(16).hex() if given is None else given


def _batch_event(item: BatchItem) -> BatchEvent:
    ready = {"data": as_json(item["data"]), "idempotency_key": _key(item.get("idempotency_key"))}
    fields: dict[str, Any] = {**item, **ready}
    return BatchEvent(**fields)


class EventCalls:
    @call
    def publish(
        self,
        account: str,
        type: str,
        data: Any,
        *,
        environment: str | None = None,
        occurred_at: datetime | None = None,
        idempotency_key: str | None = None,
        channels: list[str] | None = None,
        tags: list[str] | None = None,
        traceparent: str | None = None,
    ) -> Request[Published]:
        """Publish one event. `data` is a value to write as JSON, or JSON already as bytes."""
        key = _key(idempotency_key)
        event = NewEvent(type, as_json(data), environment, occurred_at, key)
        event.channels, event.tags, event.traceparent = channels, tags, traceparent
        path, body = route("accounts", account, "events"), msgspec.json.encode(event)
        return Request("POST", path, json_of(Published), body, idempotent=True)

    @call
    def publish_batch(self, events: Iterable[BatchItem]) -> Request[list[Published | Refused]]:
        """Publish up to 1,000 events. The results are in order; a refused event fails alone."""
        body = msgspec.json.encode(Batch([_batch_event(item) for item in events]))
        return Request("POST", route("events", "batch"), _read_results, body, idempotent=True)

    @call
    def get_event(self, account: str, event_id: str) -> Request[EventDetail]:
        return Request("GET", route("accounts", account, "events", event_id), json_of(EventDetail))

    @call
    def delete_event(self, account: str, event_id: str) -> Request[None]:
        """Erase the event's body and tags, and cancel its pending deliveries."""
        return delete(route("accounts", account, "events", event_id))

    @call
    def get_delivery(self, account: str, delivery_id: str) -> Request[DeliveryDetail]:
        path = route("accounts", account, "deliveries", delivery_id)
        return Request("GET", path, json_of(DeliveryDetail))

    @listing
    def list_deliveries(
        self,
        account: str,
        endpoint_id: str,
        *,
        state: DeliveryState | None = None,
        event_type: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> Pages[ListedDelivery]:
        """`event_type` is a name, or a prefix such as `invoice.*`."""
        path = endpoint_route(account, endpoint_id, "deliveries")
        query = {"state": state, "event_type": event_type, "since": since, "until": until}
        return Pages(path, Page[ListedDelivery], limit, **query)

    @call
    def resend(self, account: str, delivery_id: str) -> Request[Delivery]:
        """Send a finished delivery's event again, as a new delivery."""
        path = route("accounts", account, "deliveries", delivery_id, "resend")
        return Request("POST", path, json_of(Delivery))

    @listing
    def list_recent_attempts(
        self, *, account: str | None = None, since: datetime | None = None, limit: int | None = None
    ) -> Pages[RecentAttempt]:
        """The attempts recorded in the last minute, or since a time within it."""
        return Pages(route("attempts"), Page[RecentAttempt], limit, account=account, since=since)
