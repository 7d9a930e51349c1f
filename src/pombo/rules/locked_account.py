"""One account, locked for one transaction, and the changes the rules make to it.

Invariants, kept by the methods here and relied on by every other rule:

- `lane.pending` counts the pending deliveries of the lane's current generation, stored or fresh.
- A delivery is `sending` exactly while its lane holds a lease for it.
- `in_flight` counts the slots taken: one for each lease, or for each batch of a pull endpoint.
- A pending delivery of an earlier generation has ended, whatever its row says.
- No stored delivery falls due before `lane.due_at`. Only the methods here write that field.
"""

from random import Random
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pombo.domain.policy import Policy
from pombo.domain.records import (
    Account,
    Attempt,
    Delivery,
    Endpoint,
    Event,
    Hour,
    Lane,
    Lease,
    LogEntry,
)
from pombo.domain.refusal import Refusal, not_found
from pombo.domain.times import MINUTE, NEVER, SECOND
from pombo.models import DeliveryState, Reason
from pombo.rules import holding

_CANCELLING = {"endpoint_removed", "endpoint_changed", "event_deleted"}


def ending(reason: Reason | None) -> DeliveryState:
    """The state in which a delivery ends for this reason."""
    return "delivered" if reason is None else "cancelled" if reason in _CANCELLING else "failed"


def apply_cuts(delivery: Delivery, lane: Lane | None) -> Delivery:
    """Make a stored delivery read as ended if a cut has ended it."""
    if lane and delivery.state == "pending":
        for cut in lane.cuts:
            if cut.generation == delivery.generation:
                delivery.state, delivery.reason = ending(cut.reason), cut.reason
    return delivery


class Recorded(Struct, gc=False):
    """A finished attempt, with what metrics, logs and waiting callers need to know about it."""

    account_id: str
    origin: str | None
    delivery: Delivery
    attempt: Attempt


class NewlyPublished(Struct, gc=False):
    """A new event, with what tracing needs to know about it."""

    account_id: str
    event: Event
    traceparent: str | None


class Changes(Struct):
    """All that one transaction writes, for all of its accounts."""

    now: int
    events: list[Event] = []
    bodies: dict[str, bytes] = {}
    created: list[Delivery] = []
    updated: list[Delivery] = []
    started: list[Delivery] = []  # Not those that a consumer fetched, in its own time.
    recorded: list[Recorded] = []
    hours: list[Hour] = []
    endpoints: dict[str, Endpoint] = {}
    removed: list[str] = []
    log: list[LogEntry] = []
    notices: list[tuple[str, dict[str, Any]]] = []
    published: list[NewlyPublished] = []
    offers: dict[str, int] = {}  # The pull endpoints whose `offers_at` came nearer, with a tick.


class LockedAccount:
    def __init__(
        self,
        account: Account,
        endpoints: dict[str, Endpoint],
        policy: Policy,
        body_life: int,
        changes: Changes,
        random: Random,
        service_hold: holding.ServiceHold = holding.NEVER_HELD,
    ) -> None:
        self.account = account
        self.ledger = account.ledger
        self.lanes = account.ledger.lanes
        self.in_flight = sum([lane.slots_taken for lane in self.lanes.values()])
        self.endpoints = endpoints
        self.policy = policy
        self.body_life = body_life
        self.changes = changes
        self.random = random
        self.now = changes.now
        self.held = holding.is_held(account, service_hold)
        self.resumes_at = holding.resumes_at(account, service_hold)
        slots = holding.slots_after(self.now - self.resumes_at, policy.endpoint_concurrency)
        self.endpoint_slots = 0 if self.held else slots
        # Deliveries that became pending in this transaction, which no query can see yet.
        self.fresh: dict[str, list[Delivery]] = {}
        self.not_before = 0  # Set when this node lacks the capacity for the next attempt.
        self.served = False
        self._touched: dict[int, Delivery] = {}
        self._has_healthy: bool | None = None

    def tick(self) -> int:
        self.ledger.clock = tick = max(self.now, self.ledger.clock + 1)
        return tick

    def endpoint(self, endpoint_id: str) -> Endpoint:
        if endpoint_id not in self.endpoints:
            raise not_found("endpoint")
        return self.endpoints[endpoint_id]

    def has_healthy_endpoint(self) -> bool:
        """The answer is kept, because it is asked once for each endpoint that is failing."""
        if self._has_healthy is None:
            endpoints = self.endpoints.values()
            self._has_healthy = any(e.state == "active" and not e.failing for e in endpoints)
        return self._has_healthy

    def put_endpoint(self, endpoint: Endpoint, **fields: Any) -> Endpoint:
        endpoint = self.changes.endpoints[endpoint.id] = replace(endpoint, **fields)
        self._revise(self.endpoints | {endpoint.id: endpoint})
        return endpoint

    def drop_endpoint(self, endpoint: Endpoint) -> None:
        self.changes.removed.append(endpoint.id)
        self._revise({key: kept for key, kept in self.endpoints.items() if key != endpoint.id})

    def _revise(self, endpoints: dict[str, Endpoint]) -> None:
        # The revision is random. A counter would reuse the number of a transaction that rolled
        # back, and a node may have cached that transaction's endpoints under it.
        self.endpoints, self.account.revision = endpoints, self.random.getrandbits(62)
        self._has_healthy = None

    def log(self, endpoint: Endpoint, kind: str, detail: str | None = None) -> None:
        self.changes.log.append(LogEntry(endpoint.id, self.tick(), kind, detail))

    def add(self, delivery: Delivery) -> None:
        self._touched[delivery.created_at] = delivery
        self.changes.created.append(delivery)

    def touch(self, delivery: Delivery) -> None:
        """Have this delivery written, as it stands when the transaction ends."""
        if delivery.created_at not in self._touched:
            self._touched[delivery.created_at] = delivery
            self.changes.updated.append(delivery)

    @property
    def touched(self) -> int:
        """How many deliveries this transaction has made or changed."""
        return len(self._touched)

    def is_stale(self, stored: Delivery) -> bool:
        """Whether this transaction has changed a delivery since its row was written."""
        return stored.created_at in self._touched

    def queue(self, delivery: Delivery, due_at: int) -> None:
        delivery.state, delivery.due_at = "pending", due_at
        self.lanes[delivery.endpoint_id].pending += 1
        self.fresh.setdefault(delivery.endpoint_id, []).append(delivery)

    def lease(self, delivery: Delivery, lease: Lease) -> None:
        delivery.state = "sending"
        lane = self.lanes[delivery.endpoint_id]
        lane.leases[delivery.created_at] = lease
        if lane.batches is None:
            self.in_flight += 1
        else:
            self.in_flight += lease.started_at not in lane.batches
            lane.batches[lease.started_at] = lane.batches.get(lease.started_at, 0) + 1

    def release(self, delivery: Delivery) -> None:
        lane = self.lanes[delivery.endpoint_id]
        lease = lane.leases.pop(delivery.created_at)
        if lane.batches is not None and (others := lane.batches.pop(lease.started_at) - 1):
            lane.batches[lease.started_at] = others
        else:
            self.in_flight -= 1

    def end(self, delivery: Delivery, reason: Reason | None) -> None:
        """End a delivery that has left its queue. If `reason` is None, it was delivered."""
        delivery.state, delivery.reason = ending(reason), reason
        self.touch(delivery)

    def end_pending(self, stored: Delivery, reason: Reason) -> None:
        lane = self.lanes[stored.endpoint_id]
        if stored.generation == lane.generation:
            lane.pending -= 1
            if self.endpoints[stored.endpoint_id].ordered:
                self.recheck_queue(lane)  # It may have been holding back others.
        self.end(stored, reason)

    def recheck_queue(self, lane: Lane) -> None:
        """Have the queue's front read again, because another delivery may be there now."""
        lane.due_at = min(lane.due_at, self.now)

    def note_queue_front(self, lane: Lane, due_at: int) -> None:
        """Record when the queue is next due, having just read its front."""
        lane.due_at = due_at

    def update_queue_times(self, endpoint_id: str, lane: Lane) -> None:
        """Make the lane's times cover the fresh deliveries, which are about to be stored."""
        waiting = [each for each in self.fresh.get(endpoint_id, ()) if each.state == "pending"]
        if lane.pending <= len(waiting):  # Nothing older is left in the queue.
            lane.due_at = lane.expires_at = NEVER
        for delivery in waiting if lane.pending else ():
            lane.due_at = min(lane.due_at, delivery.due_at)
            lane.expires_at = min(lane.expires_at, delivery.deadline)

    def deadline(self, delivery: Delivery) -> int:
        """The stored deadline, or an earlier one if retention has since been shortened."""
        return min(delivery.deadline, delivery.published_at + self.body_life)

    def wait(self, rate: str, limit: int) -> int:
        """How long until the rate-limited action named `rate` is allowed again. Zero if it is."""
        uses = [until for until in self.ledger.recent.get(rate, ()) if until > self.now]
        return uses[-limit] - self.now if len(uses) >= limit else 0

    def use(self, rate: str, period: int) -> None:
        recent = self.ledger.recent
        for name in list(recent):
            recent[name] = [until for until in recent[name] if until > self.now]
            if not recent[name]:
                del recent[name]
        recent.setdefault(rate, []).append(self.now + period)

    def spend(self, rate: str, per_minute: int) -> None:
        """Count one use of the action named `rate`, or refuse if this minute's are used up."""
        if wait := self.wait(rate, per_minute):
            seconds = -(-wait // SECOND)
            detail = f"This account is allowed {per_minute} {rate} a minute. Wait {seconds} s."
            raise Refusal("rate_limited", detail, seconds)
        self.use(rate, MINUTE)
