"""For the receiving side: verify a webhook, read it, and answer the challenge.

try:
    webhook = verify(request.body, request.headers, secret)
except InvalidWebhook:
    return Response(status=400)
if not webhook.is_test:
    save(webhook.id, webhook.type, webhook.data)
return Response(status=204, headers=webhook.response_headers)
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import standardwebhooks

__all__ = ["InvalidWebhook", "Webhook", "verify"]

# Beside `id`, each envelope's names for the type, the time and the data.
_ENVELOPES = (("type", "timestamp", "data"), ("event_type", "occurred_at", "payload"))


class InvalidWebhook(Exception):
    """The request is not a recent JSON webhook signed with the secret."""


@dataclass(frozen=True)
class Webhook:
    id: str
    """The same on every attempt and resend of an event, so the key for dropping duplicates."""
    type: str | None
    """None, like `occurred_at`, when the data is sent with no envelope."""
    occurred_at: datetime | None
    data: Any
    is_test: bool
    """A test of the endpoint, or an example of an event type. Answer it, but do not act on it."""
    response_headers: dict[str, str]
    """Send these with the 2xx. They hold the answer to the challenge, if there was one."""


def verify(body: bytes, headers: Mapping[str, str], secret: str) -> Webhook:
    """Takes the body exactly as it arrived. Raises InvalidWebhook."""
    verifier = standardwebhooks.Webhook(secret)
    headers = {name.lower(): value for name, value in headers.items()}
    challenge = headers.get("webhook-challenge")
    answer = {}
    try:
        verifier.verify(body, headers, json_parse=False)
        event_type, occurred_at, data = _unwrap(json.loads(body), headers["webhook-id"])
        if challenge:
            answer["webhook-challenge-response"] = verifier.endpoint_verification_response(
                challenge
            )
    except (standardwebhooks.WebhookVerificationError, ValueError, RecursionError) as error:
        raise InvalidWebhook(str(error)) from None
    is_test = headers.get("pombo-test") == "true"
    return Webhook(headers["webhook-id"], event_type, occurred_at, data, is_test, answer)


def _unwrap(body: Any, event_id: str) -> tuple[str | None, datetime | None, Any]:
    # Data sent with no envelope may look like one. It cannot hold the event's id, though, because
    # the id was made after the data was written.
    if isinstance(body, dict) and body.get("id") == event_id:
        for event_type, time, data in _ENVELOPES:
            if body.keys() >= {event_type, time, data}:
                return body[event_type], datetime.fromisoformat(str(body[time])), body[data]
    return None, None, body
