"""The examples in the OpenAPI document. Together they follow one event to one endpoint.

Requests are written out. An answer is built from its schema, with a value for each field from
`VALUES`, whose keys are as in the glossary. Without one, a field takes its default or its
plainest value. Text has no such value, so each required text field but a time needs a line here.
"""

from typing import Any

import msgspec

from pombo.api.v1.glossary import keys_for
from pombo.domain.policy import resolve_policies

_EVENT = "evt_1a2e9d0e35e56f25e2a25a921187"
_ENDPOINT = "ep_f72842485e3a0a5d2f34"
_DELIVERY = f"dlv_{_EVENT[4:]}0"
_KEY = "key_5b1f0c7e9a3d42c68e07"
_APPLICATION = "app_2x7Kq0bT4nVd9sLm3RfYc1HwZ8e"
_TOKEN = "tok_9c41d7e02b6f58a3e1d0"
_RECEIPT = "6ba0bb3c1b000.1"
_TIME = "2030-01-07T12:00:00Z"
_URL = "https://acme.example/webhooks"
_DATA = {"order": 42, "total": "19.90"}
_NEW_EVENT = {"type": "order.paid", "data": _DATA, "idempotency_key": "order-42-paid"}
_POLICY = msgspec.to_builtins(resolve_policies({})["standard"].describe())

NO_EXAMPLE = "..."

REQUESTS: dict[str, dict[str, Any]] = {
    "AccountChange": {"name": "Acme Ltda"},
    "Acknowledgement": {"delivered": [_RECEIPT]},
    "Batch": {"events": [{"account": "acme", "type": "order.paid", "data": _DATA}]},
    "EndpointChange": {"description": "Storefront"},
    "EventTypeChange": {"description": "An order was paid.", "example": _DATA},
    "Fetch": {"limit": 100, "wait_s": 1},
    "NewEndpoint": {"url": _URL, "event_types": ["order.*"]},
    "NewEvent": _NEW_EVENT,
    "NewHold": {"reason": "Maintenance"},
    "NewKey": {"name": "checkout", "scope": "publish"},
    "NewPortalLink": {"locale": "en"},
    "NewToken": {"name": "warehouse"},
    "Recovery": {"since": _TIME},
    "Rotation": {"grace": "1h"},
    "SvixImport": {"application": {"id": _APPLICATION, "uid": "globex", "name": "Globex"}},
}

# For answers that are not JSON, by media type.
TEXTS = {
    "application/x-ndjson": f'{{"id":"{_EVENT}","type":"order.paid",…,"deliveries":[…]}}',
    "text/csv; charset=utf-8": f"event_id,created_at,occurred_at,type,…\n{_EVENT},{_TIME},…",
    "text/plain": "pombo_held 0",
}

VALUES: dict[str, Any] = {
    # Parameters in a path, by the part of the path before them.
    "deliveries.id": _DELIVERY,
    "endpoints.id": _ENDPOINT,
    "event-types.name": "order.paid",
    "events.id": _EVENT,
    "keys.id": _KEY,
    "policies.name": "standard",
    "rejects.id": "7",
    "tokens.token_id": _TOKEN,
    # Fields of any shape.
    **_NEW_EVENT,
    "account": "acme",
    "account_name": "Acme Ltda",
    "arrived": True,
    "attempt_count": 1,
    "body": (
        f'{{"id":"{_EVENT}","type":"order.paid","timestamp":"2030-01-07T12:00:00.000000Z",'
        '"data":{"order": 42, "total": "19.90"}}'
    ),
    "challenge": True,
    "description": "Storefront",
    "duration_ms": 87,
    "endpoint_count": 1,
    "endpoint_id": _ENDPOINT,
    "envelope": "data",
    "environment": "production",
    "event_id": _EVENT,
    "event_type": "order.paid",
    "event_types": ["order.*"],
    "example": _DATA,
    "number": 1,
    "policy": "standard",
    "q": _EVENT,
    "queued": 12,
    "response_excerpt": "",
    "scope": "publish",
    "secret": "whsec_" + "ZXhhbXBsZSBvbmx5" * 2,
    "status_code": 200,
    "trigger": "event",
    "url": _URL,
    # Fields of one shape, and of those that extend it.
    "Account.id": "acme",
    "Account.name": "Acme Ltda",
    "AuditEntry.action": "endpoint.paused",
    "AuditEntry.id": 118,
    "AuditEntry.target": _ENDPOINT,
    "CreatedKey.key": "a-new-key-that-is-shown-only-once",
    "CreatedToken.token": "a-new-token-that-is-shown-only-once",
    "Delivery.id": _DELIVERY,
    "Delivery.state": "delivered",
    "Endpoint.id": _ENDPOINT,
    "Endpoint.state": "active",
    "Event.id": _EVENT,
    "EventType.description": "An order was paid.",
    "EventType.name": "order.paid",
    "Fetched.acknowledge_within_s": 15,
    "FetchedEvent.attempt": 1,
    "FetchedEvent.headers": {
        "webhook-id": _EVENT,
        "webhook-timestamp": "1894017600",
        "webhook-signature": "v1,ZXhhbXBsZSBvbmx5",
    },
    "FetchedEvent.id": _EVENT,
    "FetchedEvent.receipt": _RECEIPT,
    "Hold.held": True,
    "Hold.reason": "Maintenance",
    "Hold.since": _TIME,
    "Imported.id": _APPLICATION,
    "Key.id": _KEY,
    "Key.name": "checkout",
    "OutboxReject.code": "not_found",
    "OutboxReject.data": '{"order": 42}',
    "OutboxReject.detail": "No such account. Check its id.",
    "OutboxReject.id": 7,
    "PortalLink.expires_at": "2030-01-07T12:15:00Z",
    "PortalLink.url": "https://hooks.example/portal/link/" + "5f0c9e1b" * 6,
    "Published.deliveries": [
        {
            "id": _DELIVERY,
            "event_id": _EVENT,
            "event_type": "order.paid",
            "endpoint_id": _ENDPOINT,
            "trigger": "event",
            "state": "sending",
            "reason": None,
            "attempt_count": 0,
            "next_attempt_at": None,
            "created_at": _TIME,
        }
    ],
    "Token.id": _TOKEN,
    "Token.name": "warehouse",
    "Trouble.lost": 12,
    "Trouble.oldest_lost_at": _TIME,
    "Trouble.reason": "attempts_exhausted",
    "Trouble.state": "active",
    "Trouble.status_code": 500,
}
VALUES |= {f"Policy.{name}": value for name, value in _POLICY.items()}


def value_of(shape: str, field: str) -> Any:
    return next((VALUES[key] for key in keys_for(shape, field) if key in VALUES), None)


def build(schema: dict[str, Any], shapes: dict[str, Any]) -> Any:
    """An example that fits the schema. `shapes` are the schemas that it can refer to, by name."""
    match schema:
        case {"$ref": reference}:
            return _build_shape(reference.rpartition("/")[2], shapes)
        case {"anyOf": options}:
            return None if {"type": "null"} in options else build(options[0], shapes)
        case {"default": value} | {"enum": [value, *_]}:
            return value
        case {"items": items}:
            return [] if items.get("type") == "string" else [build(items, shapes)]
        case {"format": "date-time"}:
            return _TIME
    plainest = {"string": NO_EXAMPLE, "object": {}, "boolean": False, "integer": 0, "number": 0}
    return plainest.get(schema.get("type", ""))


def _build_shape(shape: str, shapes: dict[str, Any]) -> dict[str, Any]:
    example, required = {}, shapes[shape].get("required", ())
    for name, field in shapes[shape]["properties"].items():
        value = value_of(shape, name)
        is_page = name == "data" and "items" in field  # Elsewhere, `data` is an event's data.
        if field.get("type") == "string" and name.endswith(("_at", "_since")):
            value = value or _TIME
        if value is not None and not is_page:
            example[name] = value
        elif name in required or "default" in field:
            example[name] = build(field, shapes)
    return example
