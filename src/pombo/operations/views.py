"""Stored records as the API shows them."""

from msgspec.structs import asdict, replace

from pombo import models
from pombo.domain import causes, certificates, metadata
from pombo.domain.records import Account, Attempt, Delivery, Endpoint, Event
from pombo.domain.signatures import key_type_of
from pombo.domain.times import MILLISECOND, to_datetime
from pombo.domain.urls import mask_url
from pombo.rules import limits


def account(record: Account, now: int) -> models.Account:
    usage = models.Usage(record.ledger.backlog, limits.attempts_today(record.ledger, now))
    return models.Account(
        record.id,
        record.name,
        record.policy,
        record.envelope,
        usage,
        to_datetime(record.created_at),
        metadata=metadata.from_column(record.metadata),
        rate_per_second=record.rate_per_second,
        svix_headers=bool(record.svix_headers),  # SQLite gives a number.
        held=record.held_at is not None,
    )


def endpoint(owner: Account, record: Endpoint, whole_url: bool = True) -> models.Endpoint:
    credentials = record.credentials
    shown = models.Endpoint(
        id=record.id,
        account=owner.id,
        url=mask_url(credentials.url) if whole_url else record.origin,
        environment=record.environment,
        description=record.description,
        event_types=record.event_types,
        filter=record.filter,
        headers=dict.fromkeys(credentials.headers, models.MASK),
        state=record.state,
        state_reason=record.state_reason,
        state_since=to_datetime(record.state_since),
        failing=record.failing,
        backlog=lane.backlog if (lane := owner.ledger.lanes.get(record.id)) else 0,
        challenge=record.challenge,
        ordered=record.ordered,
        external_id=record.external_id,
        signature_scheme=credentials.signature.scheme if credentials.signature else None,
        created_at=to_datetime(record.created_at),
        channels=record.channels,
        metadata=record.metadata,
        key_type=key_type_of(credentials.secret),
        rate_per_second=record.rate_per_second,
        kind=credentials.kind,
    )
    if credentials.tls:
        shown.tls_expires_at = to_datetime(certificates.expiry(credentials.tls))
    # A block says as much about the destination as the rest of the URL does.
    blocks = credentials.blocks() if whole_url else {}
    return replace(shown, **{name: block.masked() for name, block in blocks.items()})


def event(record: Event) -> models.Event:
    return models.Event(
        record.id,
        record.type,
        record.environment,
        to_datetime(record.occurred_at),
        to_datetime(record.created_at),
        record.idempotency_key,
        channels=record.channel_names or None,
        tags=record.tag_names,
    )


def published(record: Event, deliveries: list[Delivery]) -> models.Published:
    return models.Published(**asdict(event(record)), deliveries=list(map(delivery, deliveries)))


def delivery(record: Delivery) -> models.Delivery:
    scheduled = record.state == "pending" and record.due_at < record.deadline
    return models.Delivery(
        record.id,
        record.event_id,
        record.event_type,
        record.endpoint_id,
        record.trigger,
        record.state,
        record.reason,
        record.attempt_count,
        to_datetime(record.due_at) if scheduled else None,
        to_datetime(record.created_at),
    )


def attempt(record: Attempt, body_kept: bool) -> models.Attempt:
    shown = body_kept and (record.status_code is not None or bool(record.excerpt))
    return models.Attempt(
        record.number,
        to_datetime(record.started_at),
        record.duration_us // MILLISECOND,
        record.status_code,
        record.error,
        (record.excerpt or b"").decode(errors="replace") if shown else None,
        *causes.read(record.cause),
        record.extra is not None,
    )
