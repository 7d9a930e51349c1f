"""Choosing the attempts to start."""

from collections import deque
from collections.abc import Mapping
from operator import attrgetter

from msgspec import Struct

from pombo.rules import limits, notices, overdue
from pombo.rules.book import Book
from pombo.rules.records import Delivery, Endpoint, Lane, Lease
from pombo.rules.room import Room
from pombo.rules.times import DAY, NEVER, SECOND

# With the time a turn may take, this repeats a lost attempt within `timeout` + 10 s.
LEASE_MARGIN = 5 * SECOND
_MAX_HEAD = 256
_SLOW_PATIENCE = SECOND // 2

_BY_AGE = attrgetter("created_at")
_BY_DUE = attrgetter("due_at", "created_at")


class Start(Struct, gc=False):
    book: Book
    endpoint: Endpoint
    delivery: Delivery


class Head(Struct):
    """The first stored deliveries of a queue: `limit` of them, unless there are no more."""

    endpoint: Endpoint
    lane: Lane
    limit: int
    rows: list[Delivery] = []


def heads_to_read(book: Book, room: Room) -> list[Head]:
    heads = []
    for endpoint_id, lane in book.lanes.items():
        if lane.pending == len(book.fresh.get(endpoint_id, ())):
            lane.due_at = NEVER  # Nothing is stored.
            continue
        endpoint = book.endpoints[endpoint_id]
        if (endpoint.ordered or lane.due_at <= book.now) and _may_start(book, endpoint, lane, room):
            # One more than can start, to learn when the queue is next due.
            limit = min(limits.free_slots(book, endpoint, lane), _MAX_HEAD) + 1
            heads.append(Head(endpoint, lane, limit))
    return heads


def start_tests(book: Book, tests: list[Delivery], room: Room, starts: list[Start]) -> None:
    for lane in book.lanes.values():
        lane.tests = []
    for test in tests:
        endpoint, lane = book.endpoints.get(test.endpoint_id), book.lanes[test.endpoint_id]
        if endpoint is None or test.created_at < endpoint.changed_at:
            book.end(test, "endpoint_changed" if endpoint else "endpoint_removed")
        elif book.now >= book.deadline(test):
            book.end(test, "expired")
        elif room.free and limits.free_slots(book, endpoint, lane) > 0:
            _start(book, endpoint, lane, test, room, starts)
        else:
            lane.tests.append(test.deadline)


def start_due(book: Book, heads: Mapping[str, Head], room: Room, starts: list[Start]) -> None:
    """Fill the account's slots from its endpoints in rotation, the longest unserved first."""
    queues: list[tuple[str, Lane, deque[Delivery]]] = []
    for endpoint_id, lane in book.lanes.items():
        if endpoint_id in heads or endpoint_id in book.fresh:
            queues.append((endpoint_id, lane, _line_up(book, endpoint_id, heads.get(endpoint_id))))
    queues.sort(key=lambda queue: queue[1].served_at)

    rotation = deque(queues)
    while rotation and book.in_flight < book.policy.account_concurrency:
        endpoint_id, lane, line = turn = rotation.popleft()
        endpoint = book.endpoints[endpoint_id]
        if not line or line[0].due_at > book.now or not _may_start(book, endpoint, lane, room):
            continue
        delivery = line.popleft()
        if book.now >= book.deadline(delivery):
            overdue.expire(book, delivery)
        else:
            lane.pending -= 1
            _start(book, endpoint, lane, delivery, room, starts)
            _charge(book, endpoint)
        rotation.append(turn)

    for endpoint_id, _, line in queues:
        if head := heads.get(endpoint_id):
            unread = book.now if len(head.rows) == head.limit else NEVER
            head.lane.due_at = line[0].due_at if line else unread


def _line_up(book: Book, endpoint_id: str, head: Head | None) -> deque[Delivery]:
    """The pending deliveries known to be at the front of a queue, in order."""
    lane, ordered = book.lanes[endpoint_id], book.endpoints[endpoint_id].ordered
    order = _BY_AGE if ordered else _BY_DUE
    line = book.fresh.get(endpoint_id, [])
    if head is None:
        unread = lane.pending > len(line) and (ordered or lane.due_at <= book.now)
        return deque(() if unread else sorted(line, key=order))
    line = sorted([*line, *(row for row in head.rows if not book.is_stale(row))], key=order)
    if len(head.rows) == head.limit:  # Rows that were not read may come before the later ones.
        horizon = order(head.rows[-1])
        line = [delivery for delivery in line if order(delivery) <= horizon]
    return deque(line)


def _may_start(book: Book, endpoint: Endpoint, lane: Lane, room: Room) -> bool:
    opens_at = limits.opens_at(book, endpoint, lane)
    if opens_at is None or opens_at > book.now:
        return False
    if room.admits(lane, book.now):
        return True
    if room.free:  # Only the slow share is full: step aside for accounts that can use the rest.
        book.not_before = book.now + _SLOW_PATIENCE
    return False


def _start(
    book: Book, endpoint: Endpoint, lane: Lane, delivery: Delivery, room: Room, starts: list[Start]
) -> None:
    if delivery.first_attempt_at is None:
        delivery.first_attempt_at = book.now
        delivery.deadline = min(delivery.deadline, book.now + book.policy.window)
    until = book.now + book.policy.timeout + LEASE_MARGIN
    lease = Lease(delivery.attempt_count + 1, book.now, until, delivery.trigger == "test")
    book.lease(delivery, lease)
    lane.served_at = book.tick()
    book.served = True
    book.touch(delivery)
    book.changes.started.append(delivery)
    room.take(delivery.size)
    starts.append(Start(book, endpoint, delivery))


def _charge(book: Book, endpoint: Endpoint) -> None:
    ledger = book.ledger
    ledger.attempts = limits.attempts_today(ledger, book.now) + 1
    ledger.day = max(ledger.day, book.now // DAY)
    if limits.quota_left(book, endpoint) <= 0:
        notices.quota_reached(book, endpoint)
