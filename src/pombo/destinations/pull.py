"""Pull endpoints. Nothing is dialled: a consumer fetches each attempt, and reports its result."""

from typing import NoReturn

from pombo import models
from pombo.destinations.kinds import Kind
from pombo.destinations.webhook.request import sign
from pombo.domain.addresses import Network
from pombo.domain.records import Delivery, Lane
from pombo.domain.refusal import invalid
from pombo.domain.times import SECOND
from pombo.rules.dispatch import Start


def _refuse_url(text: str, _: Network) -> NoReturn:
    raise invalid("url", "a pull endpoint has no URL to set. Leave it out.")


def _no_sender(_: object) -> NoReturn:
    raise AssertionError("turns start no attempt to a pull endpoint")


KIND = Kind(_refuse_url, _no_sender)


def receipt_of(delivery: Delivery) -> str:
    """Names the attempt in flight, so that a late answer to an earlier one cannot end it."""
    return _receipt(delivery.created_at, delivery.attempt_count + 1)


def receipts_of(lane: Lane) -> dict[str, int]:
    """Every receipt that can still be acknowledged, with its delivery's `created_at`."""
    return {_receipt(place, lease.number): place for place, lease in lane.leases.items()}


def _receipt(created_at: int, attempt_number: int) -> str:
    return f"{created_at:x}.{attempt_number}"


def signed(start: Start, body: bytes) -> models.FetchedEvent:
    locked, delivery = start.locked, start.delivery
    timestamp_s, secrets = locked.now // SECOND, start.endpoint.credentials.live_secrets(locked.now)
    standard = {
        "id": delivery.event_id,
        "timestamp": str(timestamp_s),
        "signature": sign(secrets, delivery.event_id, timestamp_s, body),
    }
    prefixes = ("webhook", "svix") if locked.account.svix_headers else ("webhook",)
    headers = {f"{prefix}-{name}": text for prefix in prefixes for name, text in standard.items()}
    if delivery.trigger == "test":
        headers["pombo-test"] = "true"
    return models.FetchedEvent(
        receipt=receipt_of(delivery),
        id=delivery.event_id,
        type=delivery.event_type,
        attempt=delivery.attempt_count + 1,
        headers=headers,
        body=body.decode(),
    )
