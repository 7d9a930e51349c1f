"""Stored records as Svix's API shows them."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import astuple

from pombo.domain import metadata
from pombo.domain.records import Account, Delivery, Endpoint, Event
from pombo.domain.times import to_datetime
from pombo.domain.urls import mask_url
from pombo.operations import views
from pombo.operations.svix.attempts import ERASED, Shown
from pombo.operations.svix.event_types import versions_of
from pombo.store.svix.event_types import EventType

Json = dict[str, Any]

SUCCESS, PENDING, FAIL, SENDING, CANCELED = range(5)
_STATUS_TEXTS = ("success", "pending", "fail", "sending", "canceled")
_NO_CONTENT = Raw(b"{}")
_EXPIRED = Raw(b'{"expired":true}')


class Message(Struct, rename="camel", gc=False):
    """A struct, unlike the other views, because it is the answer to every publish."""

    id: str
    event_id: str | None
    event_type: str
    payload: Raw
    channels: list[str] | None
    tags: list[str] | None
    timestamp: datetime

    def as_json(self) -> Json:
        return dict(zip(self.__struct_encode_fields__, astuple(self), strict=True))


def application(account: Account) -> Json:
    svix_id, uid = account.svix_names
    optional = {"uid": uid, "rateLimit": account.rate_per_second}
    return {name: value for name, value in optional.items() if value is not None} | {
        "id": svix_id,
        "name": account.name or account.id,
        "throttleRate": account.rate_per_second,
        "metadata": metadata.from_column(account.metadata),
        "createdAt": to_datetime(account.created_at),
        "updatedAt": to_datetime(account.updated_at or account.created_at),
    }


def _url(record: Endpoint, whole: bool) -> str:
    return mask_url(record.credentials.url) if whole else record.origin


def endpoint(record: Endpoint, whole_url: bool = True) -> Json:
    return {
        "id": record.svix_id or record.id,
        "uid": record.external_id,
        "url": _url(record, whole_url),
        "description": record.description,
        "disabled": record.state != "active",
        "eventTypes": record.event_types,
        "filterTypes": record.event_types,
        "channels": record.channels,
        "throttleRate": record.rate_per_second,
        "rateLimit": record.rate_per_second,
        "metadata": record.metadata,
        "version": 1,
        "createdAt": to_datetime(record.created_at),
        "updatedAt": to_datetime(max(record.updated_at or 0, record.state_since)),
    }


def message(event: Event, data: bytes | None, with_content: bool) -> Message:
    if not with_content:
        payload = _NO_CONTENT
    elif data is None:
        payload = _EXPIRED
    elif data.lstrip().startswith(b"{"):
        payload = Raw(data)
    else:  # /v1 takes any JSON value, but the SDKs fail on a payload that is not an object.
        payload = Raw(b'{"data":%b}' % data)
    return Message(
        event.id,
        event.external_id,
        event.type,
        payload,
        event.channel_names or None,
        event.tag_names or None,
        to_datetime(event.created_at),
    )


def _status(number: int) -> Json:
    return {"status": number, "statusText": _STATUS_TEXTS[number]}


def progress(delivery: Delivery, with_canceled: bool) -> Json:
    """Older SDKs cannot read the status `canceled`, so it is given only to those that ask."""
    numbers = {
        "delivered": SUCCESS,
        "pending": SENDING if delivery.attempt_count else PENDING,
        "sending": SENDING,
        "failed": FAIL,
        "cancelled": CANCELED if with_canceled else FAIL,
    }
    next_attempt = views.delivery(delivery).next_attempt_at
    return _status(numbers[delivery.state]) | {"nextAttempt": next_attempt}


def attempt(shown: Shown, with_content: bool, whole_url: bool) -> Json:
    record, target = shown.attempt, shown.endpoint
    own = views.attempt(record, shown.body_kept)
    if not with_content:
        response = "{}"
    elif record.excerpt == ERASED:
        response = ERASED.decode()
    else:
        response = own.response_excerpt or own.cause or own.error or ""
    return _status(SUCCESS if record.succeeded else FAIL) | {
        "id": shown.id,
        "msgId": record.event_id,
        "endpointId": (target and target.svix_id) or shown.delivery.endpoint_id,
        "url": _url(target, whole_url) if target else shown.origin,
        "response": response,
        "responseStatusCode": record.status_code or 0,
        "responseDurationMs": own.duration_ms,
        "triggerType": int(shown.delivery.trigger == "resend"),
        "timestamp": own.started_at,
    }


def event_type(entry: EventType, with_content: bool = True) -> Json:
    flags = entry.feature_flags.split(",") if entry.feature_flags else None
    return {
        "name": entry.name,
        "description": entry.description,
        "archived": entry.archived,
        "deprecated": entry.deprecated,
        "schemas": Raw(versions_of(entry)) if with_content else None,
        "groupName": entry.group_name,
        "featureFlag": flags and flags[0],
        "featureFlags": flags,
        "createdAt": to_datetime(entry.created_at),
        "updatedAt": to_datetime(entry.updated_at),
    }
