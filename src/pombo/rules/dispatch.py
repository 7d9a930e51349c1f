"""Choosing the attempts to start."""

from collections import deque
from collections.abc import Iterator, Mapping
from operator import attrgetter

from msgspec import Struct

from pombo.domain.records import Delivery, Endpoint, ExtraKind, Lane, Lease
from pombo.domain.times import DAY, NEVER, SECOND
from pombo.rules import catch_up, limits, notices, overdue
from pombo.rules.capacity import SendCapacity
from pombo.rules.locked_account import LockedAccount

# A lease lasts this much longer than its attempt's timeout. Allowing for the time that a turn may
# take, an attempt that a crashed node lost is repeated within `timeout` + 10 s.
LEASE_MARGIN = 5 * SECOND
_MAX_HEAD = 256
_SPARE_ROWS = 16  # Some rows of a page turn out not to need an extra attempt.
_SLOW_PATIENCE = SECOND // 2  # How long an account waits when slow endpoints' share is full.

_BY_AGE = attrgetter("created_at")
_BY_DUE = attrgetter("due_at", "created_at")


class Start(Struct, gc=False):
    locked: LockedAccount
    endpoint: Endpoint
    delivery: Delivery


class Head(Struct):
    """The front of an endpoint's queue as it is stored: at most `limit` deliveries."""

    endpoint: Endpoint
    lane: Lane
    limit: int
    rows: list[Delivery] = []
    # When an extra attempt is due, `page` holds the deliveries created after `page_after`.
    page_after: int | None = None
    page: list[Delivery] = []

    @property
    def page_limit(self) -> int:
        return self.limit + _SPARE_ROWS

    def is_due(self, now: int) -> bool:
        return self.lane.due_at <= now or self.page_after is not None


class Queue(Struct, gc=False):
    """The deliveries of one endpoint that this transaction might start."""

    endpoint: Endpoint
    lane: Lane
    line: deque[Delivery]  # The front of the queue, in the order of sending.
    extras: Iterator[tuple[Delivery, ExtraKind]] | None

    @classmethod
    def at_front(cls, locked: LockedAccount, endpoint_id: str, head: Head | None) -> "Queue":
        endpoint, lane = locked.endpoints[endpoint_id], locked.lanes[endpoint_id]
        line = _line_up(locked, endpoint_id, head)
        extras = _extras(locked, endpoint, head, line) if lane.catch_up else None
        return cls(endpoint, lane, line, extras)

    def take(self, now: int) -> tuple[Delivery, ExtraKind | None] | None:
        """A due delivery goes before any extra attempt, so a catch-up delays no new event."""
        if self.line and self.line[0].due_at <= now:
            return self.line.popleft(), None
        return next(self.extras, None) if self.extras else None

    def start(
        self, locked: LockedAccount, delivery: Delivery, extra: ExtraKind | None, started_at: int
    ) -> Start | None:
        """Start an attempt at what `take` gave, unless its deadline has passed."""
        if locked.now >= locked.deadline(delivery):
            overdue.expire(locked, delivery)
            self.extras = None  # The page may be out of date now. The next turn reads it again.
            return None
        self.lane.pending -= 1
        started = start(locked, self.endpoint, delivery, started_at, extra)
        _charge(locked, self.endpoint)
        return started

    def note_front(self, locked: LockedAccount, head: Head) -> None:
        unread = locked.now if len(head.rows) == head.limit else NEVER
        front = next((each.due_at for each in self.line if each.state == "pending"), unread)
        locked.note_queue_front(self.lane, front)


def heads_to_read(locked: LockedAccount, capacity: SendCapacity) -> list[Head]:
    heads = []
    for endpoint_id, lane in locked.lanes.items():
        if lane.catch_up:
            catch_up.begin_if_due(locked, lane.catch_up)
        if lane.pending == len(locked.fresh.get(endpoint_id, ())):
            continue  # All of its pending deliveries were made in this transaction.
        endpoint = locked.endpoints[endpoint_id]
        page_after = catch_up.read_from(locked, lane) if lane.catch_up else None
        is_due = endpoint.ordered or lane.due_at <= locked.now or page_after is not None
        if is_due and _may_start(locked, endpoint, lane, capacity):
            # Read one more than can start. That one says when the queue is next due.
            limit = min(limits.free_slots(locked, endpoint, lane), _MAX_HEAD) + 1
            heads.append(Head(endpoint, lane, limit, [], None if endpoint.ordered else page_after))
    return heads


def start_tests(
    locked: LockedAccount, tests: list[Delivery], capacity: SendCapacity, starts: list[Start]
) -> None:
    for lane in locked.lanes.values():
        lane.tests = []
    for test in tests:
        endpoint, lane = locked.endpoints.get(test.endpoint_id), locked.lanes[test.endpoint_id]
        if end_test_if_outdated(locked, endpoint, test) or endpoint is None:
            continue
        if capacity.free and not endpoint.is_pulled and has_room_for_test(locked, endpoint, lane):
            starts.append(start(locked, endpoint, test, locked.now))
            capacity.take(test.size)
        else:
            lane.tests.append(test.deadline)


def end_test_if_outdated(locked: LockedAccount, endpoint: Endpoint | None, test: Delivery) -> bool:
    if endpoint is None or test.created_at < endpoint.changed_at:
        locked.end(test, "endpoint_changed" if endpoint else "endpoint_removed")
    elif locked.now >= locked.deadline(test):
        locked.end(test, "expired")
    return test.state != "pending"


def has_room_for_test(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> bool:
    return limits.free_slots(locked, endpoint, lane) > 0 and lane.paced_until <= locked.now


def start_due(
    locked: LockedAccount, heads: Mapping[str, Head], capacity: SendCapacity, starts: list[Start]
) -> None:
    """Fill the account's slots from its endpoints in rotation.

    The endpoint that has waited longest since its last attempt goes first.
    """
    queues = [
        Queue.at_front(locked, endpoint_id, heads.get(endpoint_id))
        for endpoint_id in locked.lanes
        if endpoint_id in heads or endpoint_id in locked.fresh
    ]
    queues.sort(key=lambda queue: queue.lane.served_at)

    rotation = deque(queues)
    while rotation and locked.in_flight < locked.policy.account_concurrency:
        queue = rotation.popleft()
        endpoint, lane = queue.endpoint, queue.lane
        if not (queue.extras or (queue.line and queue.line[0].due_at <= locked.now)):
            continue
        if not (_may_start(locked, endpoint, lane, capacity) and (taken := queue.take(locked.now))):
            continue
        if started := queue.start(locked, taken[0], taken[1], locked.now):
            starts.append(started)
            capacity.take(started.delivery.size)
        rotation.append(queue)

    for queue in queues:
        if head := heads.get(queue.endpoint.id):
            queue.note_front(locked, head)


def _extras(
    locked: LockedAccount, endpoint: Endpoint, head: Head | None, line: deque[Delivery]
) -> Iterator[tuple[Delivery, ExtraKind]] | None:
    lane, fresh = locked.lanes[endpoint.id], locked.fresh.get(endpoint.id, [])
    after = catch_up.read_from(locked, lane)
    if after is None or (head is None and lane.pending > len(fresh)):
        return None
    if endpoint.ordered:
        return catch_up.choose(locked, lane, [line[0]], None) if line else None
    stored = head.page if head else []
    end = stored[-1].created_at if head and len(stored) == head.page_limit else None
    page = [row for row in stored if not locked.is_stale(row)]
    page += [each for each in fresh if after < each.created_at <= (end or NEVER)]
    return catch_up.choose(locked, lane, sorted(page, key=_BY_AGE), end)


def _line_up(locked: LockedAccount, endpoint_id: str, head: Head | None) -> deque[Delivery]:
    """The pending deliveries known to be at the front of a queue, in order."""
    lane, ordered = locked.lanes[endpoint_id], locked.endpoints[endpoint_id].ordered
    order = _BY_AGE if ordered else _BY_DUE
    line = locked.fresh.get(endpoint_id, [])
    if head is None:
        unread = lane.pending > len(line) and (ordered or lane.due_at <= locked.now)
        return deque(() if unread else sorted(line, key=order))
    line = sorted([*line, *(row for row in head.rows if not locked.is_stale(row))], key=order)
    if len(head.rows) == head.limit:  # Rows that were not read may come before the later ones.
        horizon = order(head.rows[-1])
        line = [delivery for delivery in line if order(delivery) <= horizon]
    return deque(line)


def _may_start(
    locked: LockedAccount, endpoint: Endpoint, lane: Lane, capacity: SendCapacity
) -> bool:
    opens_at = limits.opens_at(locked, endpoint, lane)
    if opens_at is None or opens_at > locked.now or endpoint.is_pulled:
        return False
    if capacity.admits(lane, locked.now):
        return True
    if capacity.free:
        # Only the slow endpoints' share is full. Wait, so that accounts with quick ones go first.
        locked.not_before = locked.now + _SLOW_PATIENCE
    return False


def start(
    locked: LockedAccount,
    endpoint: Endpoint,
    delivery: Delivery,
    started_at: int,
    extra: ExtraKind | None = None,
) -> Start:
    lane = locked.lanes[endpoint.id]
    if delivery.first_attempt_at is None:
        delivery.first_attempt_at = locked.now
        delivery.deadline = min(delivery.deadline, locked.now + locked.policy.window)
    until = locked.now + locked.policy.timeout + LEASE_MARGIN
    test = delivery.trigger == "test"
    locked.lease(delivery, Lease(delivery.attempt_count + 1, started_at, until, test, False, extra))
    limits.pace(locked, endpoint, lane)
    lane.served_at = locked.tick()
    locked.served = True
    locked.touch(delivery)
    if lane.batches is None:
        locked.changes.started.append(delivery)
    return Start(locked, endpoint, delivery)


def _charge(locked: LockedAccount, endpoint: Endpoint) -> None:
    ledger = locked.ledger
    ledger.attempts = limits.attempts_today(ledger, locked.now) + 1
    ledger.day = max(ledger.day, locked.now // DAY)
    if limits.quota_left(locked, endpoint) <= 0:
        notices.quota_reached(locked, endpoint)
