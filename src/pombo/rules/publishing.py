"""Accepting an event, and making its deliveries."""

from hashlib import sha256

from msgspec import Struct

from pombo.models import Trigger
from pombo.rules import envelopes, limits, notices, routing, states
from pombo.rules.book import Book, apply_cuts
from pombo.rules.ids import new_event_id
from pombo.rules.matching import Values
from pombo.rules.records import TEST_GENERATION, Delivery, Endpoint, Event
from pombo.rules.times import SECOND

TEST_TYPE = "webhook.test"
TESTS_PER_MINUTE = 10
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

    def digest(self) -> bytes:
        return sha256(f"{self.type}\0{self.environment}\0".encode() + self.data).digest()


def publish(book: Book, publication: Publication) -> tuple[Event, list[Delivery]]:
    event, size = _record(book, publication)
    deliveries, backlog = [], book.ledger.backlog
    values: Values | None = None  # The data is parsed once, and only if a filter needs it.
    for endpoint in book.endpoints.values():
        if endpoint.environment != event.environment:
            continue
        if not routing.wants_type(endpoint, event.type):
            continue
        if endpoint.filter:
            values = values or Values(envelopes.parse(publication.data))
            if not endpoint.data_filter.match(values):
                continue
        delivery = new_delivery(
            book, endpoint, "event", event.id, event.type, event.created_at, size
        )
        if endpoint.state in states.MISSED:
            book.end(delivery, states.MISSED[endpoint.state])
        elif backlog < limits.max_backlog(book, endpoint):
            book.queue(delivery, book.now)
            backlog += 1
        else:
            book.end(delivery, "backlog_limit")
            notices.backlog_reached(book, endpoint)
        deliveries.append(delivery)
    return event, deliveries


def queue_test(book: Book, endpoint: Endpoint, example: tuple[str, bytes] | None) -> Delivery:
    """Queue a `webhook.test`, or an example (its type and data) for an active endpoint."""
    if example:
        states.require_active(endpoint)
    book.spend("tests", TESTS_PER_MINUTE)
    event_type, data = example or (TEST_TYPE, b'{"id":"%032x"}' % book.random.getrandbits(128))
    event_id = new_event_id(book.now, book.random)
    event, size = _record(
        book, Publication(event_id, book.account.id, event_type, endpoint.environment, data)
    )
    delivery = new_delivery(book, endpoint, "test", event.id, event.type, event.created_at, size)
    delivery.generation = TEST_GENERATION
    delivery.deadline = min(delivery.deadline, book.now + book.policy.timeout + _TEST_PATIENCE)
    book.lanes[endpoint.id].tests.append(delivery.deadline)
    return delivery


def withdraw(book: Book, deliveries: list[Delivery]) -> None:
    """Stop the deliveries of an event that is being deleted."""
    for delivery in deliveries:
        lane = book.lanes.get(delivery.endpoint_id)
        if apply_cuts(delivery, lane).state == "pending":
            book.end_pending(delivery, "event_deleted")
        elif lane and delivery.state == "sending":
            lane.leases[delivery.created_at].event_deleted = True


def new_delivery(
    book: Book,
    endpoint: Endpoint,
    trigger: Trigger,
    event_id: str,
    event_type: str,
    published_at: int,
    size: int,
) -> Delivery:
    tick = book.tick()
    delivery = Delivery(
        event_id=event_id,
        ordinal=tick - published_at,
        endpoint_id=endpoint.id,
        event_type=event_type,
        trigger=trigger,
        size=size,
        generation=book.lanes[endpoint.id].generation,
        published_at=published_at,
        created_at=tick,
        state="pending",
        reason=None,
        due_at=book.now,
        deadline=published_at + book.body_life,
    )
    book.add(delivery)
    return delivery


def _record(book: Book, publication: Publication) -> tuple[Event, int]:
    tick = book.tick()
    event = Event(
        id=publication.id,
        account=book.account.key,
        type=publication.type,
        environment=publication.environment,
        envelope=book.account.envelope,
        occurred_at=tick if publication.occurred_at is None else publication.occurred_at,
        created_at=tick,
        idempotency_key=publication.idempotency_key,
        digest=publication.digest() if publication.idempotency_key else None,
    )
    body = book.changes.bodies[event.id] = envelopes.wrap(event, publication.data)
    book.changes.events.append(event)
    return event, len(body)
