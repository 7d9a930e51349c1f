"""For the receiving side: verify a webhook, read it, and answer the challenge.

try:
    webhook = verify(request.body, request.headers, secret)
except InvalidWebhook:
    return Response(status=400)
if not webhook.is_test:
    save(webhook.id, webhook.type, webhook.data)
return Response(status=204, headers=webhook.response_headers)
"""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import standardwebhooks
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

__all__ = ["InvalidWebhook", "Webhook", "verify"]

# Beside `id`, each envelope's names for the type, the time and the data.
_ENVELOPES = (("type", "timestamp", "data"), ("event_type", "occurred_at", "payload"))
_TOLERANCE = timedelta(minutes=5)
_MAX_SIGNATURES = 16  # Pombo sends six at most, and each one that is tried reads the whole body.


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


class _Secret(standardwebhooks.Webhook):
    """The library's own `verify` cannot be told to take a message over five minutes old."""

    def made(self, signatures: list[str], event_id: str, timestamp: str, body: bytes) -> bool:
        expected = self.sign(event_id, datetime.fromtimestamp(float(timestamp), UTC), body)
        return any(hmac.compare_digest(expected.encode(), each.encode()) for each in signatures)


class _PublicKey(_Secret):
    """Verifies `v1a` signatures, which the library does not. It answers challenges as usual."""

    def __init__(self, text: str) -> None:
        raw = base64.b64decode(text.removeprefix("whpk_") + "==")
        self._key = Ed25519PublicKey.from_public_bytes(raw)
        super().__init__(raw)

    def made(self, signatures: list[str], event_id: str, timestamp: str, body: bytes) -> bool:
        content = body.encode() if isinstance(body, str) else body
        signed = f"{event_id}.{timestamp}.".encode() + content
        for signature in signatures[:_MAX_SIGNATURES]:
            if signature.startswith("v1a,"):
                with suppress(InvalidSignature, ValueError):
                    self._key.verify(base64.b64decode(signature[4:]), signed)
                    return True
        return False


def verify(
    body: bytes, headers: Mapping[str, str], secret: str, *, max_age: timedelta = _TOLERANCE
) -> Webhook:
    """Takes the body exactly as it arrived. Raises InvalidWebhook.

    `secret` is the endpoint's `whsec_` secret, or its `whpk_` public key. Raise `max_age` only
    for a message that may have waited in a queue or a bucket.
    """
    if secret.startswith("whsk_"):
        raise ValueError("A whsk_ key is for signing. Verify with the endpoint's whpk_ key.")
    verifier = _PublicKey(secret) if secret.startswith("whpk_") else _Secret(secret)
    headers = {name.lower(): value for name, value in headers.items()}
    challenge = headers.get("webhook-challenge")
    answer = {}
    try:
        _check(verifier, body, headers, max_age)
        event_type, occurred_at, data = _unwrap(json.loads(body), headers["webhook-id"])
        if challenge:
            answer["webhook-challenge-response"] = verifier.endpoint_verification_response(
                challenge
            )
    except (ValueError, RecursionError) as error:
        raise InvalidWebhook(str(error)) from None
    is_test = headers.get("pombo-test") == "true"
    return Webhook(headers["webhook-id"], event_type, occurred_at, data, is_test, answer)


def _check(verifier: _Secret, body: bytes, headers: dict[str, str], max_age: timedelta) -> None:
    event_id, timestamp, signatures = (
        headers.get(f"webhook-{name}") for name in ("id", "timestamp", "signature")
    )
    if not (event_id and timestamp and signatures):
        raise ValueError("Missing required headers")
    try:
        age_s = time.time() - float(timestamp)
    except ValueError:  # Its message would quote the sender's text.
        raise ValueError("Invalid Signature Headers") from None
    if not -_TOLERANCE.total_seconds() <= age_s <= max_age.total_seconds():
        raise ValueError(f"Message timestamp too {'new' if age_s < 0 else 'old'}")
    if not verifier.made(signatures.split(" "), event_id, timestamp, body):
        raise ValueError("No matching signature found")


def _unwrap(body: Any, event_id: str) -> tuple[str | None, datetime | None, Any]:
    # Data sent with no envelope may look like one. It cannot hold the event's id, though, because
    # the id was made after the data was written.
    if isinstance(body, dict) and body.get("id") == event_id:
        for event_type, moment, data in _ENVELOPES:
            if body.keys() >= {event_type, moment, data}:
                return body[event_type], datetime.fromisoformat(str(body[moment])), body[data]
    return None, None, body
