"""Accepting an event, and making its deliveries."""

from hashlib import sha256

from msgspec import Struct

from pombo.domain import envelopes
from pombo.domain.ids import new_event_id
from pombo.domain.matching import Values
from pombo.domain.records import TAG_SEPARATOR, TEST_GENERATION, Delivery, Endpoint, Event
from pombo.domain.refusal import Refusal
from pombo.domain.times import HOUR, SECOND
from pombo.models import Trigger
from pombo.rules import limits, notices, routing, states, type_index
from pombo.rules.locked_account import LockedAccount, NewlyPublished, apply_cuts

TEST_TYPE = "webhook.test"
TESTS_PER_MINUTE = 10
SVIX_KEY_LIFE = 12 * HOUR  # For how long Svix's API remembers an idempotency key.
_TEST_PATIENCE = 10 * SECOND


class Publication(Struct, gc=False):
    """A checked event that is not stored yet."""

    id: str
    account_id: str
    type: str
    environment: str
    data: bytes
    occurred_at: int | None = None
    idempotency_key: str | None = None
    channels: list[str] | None = None
    tags: list[str] | None = None
    traceparent: str | None = None
    external_id: str | None = None
    svix_name: str | None = None  # What it called its account, if it came through Svix's API.

    def digest(self) -> bytes:
        # Digests are stored, so the digest of an event with no channels must never change.
        routed_by = " ".join([self.type, *sorted(self.channels)]) if self.channels else self.type
        return sha256(f"{routed_by}\0{self.environment}\0".encode() + self.data).digest()


def publish(locked: LockedAccount, publication: Publication) -> tuple[Event, list[Delivery]]:
    event, size = _record(locked, publication)
    deliveries, backlog = [], locked.ledger.backlog
    values: Values | None = None  # The data is parsed once, and only if a filter needs it.
    for endpoint in locked.endpoints.values():
        if endpoint.environment != event.environment:
            continue
        if not routing.wants_type(endpoint, event.type):
            continue
        if endpoint.channels and not routing.wants_channels(endpoint, publication.channels or ()):
            continue
        if endpoint.filter:
            values = values or Values(envelopes.parse(publication.data))
            if not endpoint.data_filter.match(values):
                continue
        delivery = new_delivery(
            locked, endpoint, "event", event.id, event.type, event.created_at, size
        )
        delivery.traceparent = publication.traceparent
        if endpoint.state in states.MISSED:
            locked.end(delivery, states.MISSED[endpoint.state])
        elif backlog < limits.max_backlog(locked, endpoint):
            locked.queue(delivery, locked.now)
            backlog += 1
        else:
            locked.end(delivery, "backlog_limit")
            notices.backlog_reached(locked, endpoint)
        deliveries.append(delivery)
    return event, deliveries


def queue_test(
    locked: LockedAccount, endpoint: Endpoint, example: tuple[str, bytes] | None
) -> Delivery:
    """Queue a `webhook.test`, or an example (its type and data) for an active endpoint."""
    if example:
        states.require_active(endpoint)
    if locked.held:
        raise Refusal("held", "Sending is on hold, and that includes tests.")
    locked.spend("tests", TESTS_PER_MINUTE)
    event_type, data = example or (TEST_TYPE, b'{"id":"%032x"}' % locked.random.getrandbits(128))
    event_id = new_event_id(locked.now, locked.random)
    event, size = _record(
        locked, Publication(event_id, locked.account.id, event_type, endpoint.environment, data)
    )
    delivery = new_delivery(locked, endpoint, "test", event.id, event.type, event.created_at, size)
    delivery.generation = TEST_GENERATION
    delivery.deadline = min(delivery.deadline, locked.now + locked.policy.timeout + _TEST_PATIENCE)
    locked.lanes[endpoint.id].tests.append(delivery.deadline)
    return delivery


def withdraw(locked: LockedAccount, deliveries: list[Delivery]) -> None:
    """Stop the deliveries of an event that is being deleted."""
    for delivery in deliveries:
        lane = locked.lanes.get(delivery.endpoint_id)
        if apply_cuts(delivery, lane).state == "pending":
            locked.end_pending(delivery, "event_deleted")
        elif lane and delivery.state == "sending":
            lane.leases[delivery.created_at].event_deleted = True


def new_delivery(
    locked: LockedAccount,
    endpoint: Endpoint,
    trigger: Trigger,
    event_id: str,
    event_type: str,
    published_at: int,
    size: int,
) -> Delivery:
    tick = locked.tick()
    delivery = Delivery(
        event_id=event_id,
        ordinal=tick - published_at,
        endpoint_id=endpoint.id,
        event_type=event_type,
        trigger=trigger,
        size=size,
        generation=locked.lanes[endpoint.id].generation,
        published_at=published_at,
        created_at=tick,
        state="pending",
        reason=None,
        due_at=locked.now,
        deadline=published_at + locked.body_life,
    )
    locked.add(delivery)
    return delivery


def _record(locked: LockedAccount, publication: Publication) -> tuple[Event, int]:
    tick = locked.tick()
    event = Event(
        id=publication.id,
        account=locked.account.key,
        type=publication.type,
        environment=publication.environment,
        envelope=locked.account.envelope,
        occurred_at=tick if publication.occurred_at is None else publication.occurred_at,
        created_at=tick,
        idempotency_key=publication.idempotency_key,
        external_id=publication.external_id,
        digest=publication.digest() if publication.idempotency_key else None,
        channels=",".join(publication.channels) if publication.channels else None,
        tags=TAG_SEPARATOR.join(publication.tags) if publication.tags else None,
        type_indexed=type_index.needs_entry(
            locked.ledger, publication.type, publication.environment
        ),
    )
    body = locked.changes.bodies[event.id] = envelopes.wrap(event, publication.data)
    locked.changes.events.append(event)
    published = NewlyPublished(publication.account_id, event, publication.traceparent)
    locked.changes.published.append(published)
    return event, len(body)
