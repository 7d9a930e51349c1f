"""Choosing the attempts to start."""

from collections import deque
from collections.abc import Iterator, Mapping
from operator import attrgetter

from msgspec import Struct

from pombo.rules import catch_up, limits, notices, overdue
from pombo.rules.book import Book
from pombo.rules.records import Delivery, Endpoint, ExtraKind, Lane, Lease
from pombo.rules.room import Room
from pombo.rules.times import DAY, NEVER, SECOND

# With the time a turn may take, this repeats a lost attempt within `timeout` + 10 s.
LEASE_MARGIN = 5 * SECOND
_MAX_HEAD = 256
_SPARE_ROWS = 16  # Some rows of a page turn out not to need an extra attempt.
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
    # When an extra attempt is due, also a page of the deliveries created after `page_after`.
    page_after: int | None = None
    page: list[Delivery] = []

    @property
    def page_limit(self) -> int:
        return self.limit + _SPARE_ROWS

    def is_due(self, now: int) -> bool:
        return self.lane.due_at <= now or self.page_after is not None


class _Queue(Struct, gc=False):
    """What one endpoint has to offer to this turn."""

    endpoint: Endpoint
    lane: Lane
    line: deque[Delivery]  # Its front, in order.
    extras: Iterator[tuple[Delivery, ExtraKind]] | None

    def take(self, now: int) -> tuple[Delivery, ExtraKind | None] | None:
        """What is due goes before any extra attempt, so a catch-up does not delay new events."""
        if self.line and self.line[0].due_at <= now:
            return self.line.popleft(), None
        return next(self.extras, None) if self.extras else None


def heads_to_read(book: Book, room: Room) -> list[Head]:
    heads = []
    for endpoint_id, lane in book.lanes.items():
        if lane.catch_up:
            catch_up.begin_if_due(book, lane.catch_up)
        if lane.pending == len(book.fresh.get(endpoint_id, ())):
            lane.due_at = NEVER  # Nothing is stored.
            continue
        endpoint = book.endpoints[endpoint_id]
        page_after = catch_up.read_from(book, lane) if lane.catch_up else None
        is_due = endpoint.ordered or lane.due_at <= book.now or page_after is not None
        if is_due and _may_start(book, endpoint, lane, room):
            # One more than can start, to learn when the queue is next due.
            limit = min(limits.free_slots(book, endpoint, lane), _MAX_HEAD) + 1
            heads.append(Head(endpoint, lane, limit, [], None if endpoint.ordered else page_after))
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
    queues: list[_Queue] = []
    for endpoint_id, lane in book.lanes.items():
        if endpoint_id in heads or endpoint_id in book.fresh:
            endpoint, head = book.endpoints[endpoint_id], heads.get(endpoint_id)
            line = _line_up(book, endpoint_id, head)
            extras = _extras(book, endpoint, head, line) if lane.catch_up else None
            queues.append(_Queue(endpoint, lane, line, extras))
    queues.sort(key=lambda queue: queue.lane.served_at)

    rotation = deque(queues)
    while rotation and book.in_flight < book.policy.account_concurrency:
        queue = rotation.popleft()
        endpoint, lane = queue.endpoint, queue.lane
        if not (queue.extras or (queue.line and queue.line[0].due_at <= book.now)):
            continue
        if not (_may_start(book, endpoint, lane, room) and (taken := queue.take(book.now))):
            continue
        delivery, extra = taken
        if book.now >= book.deadline(delivery):
            overdue.expire(book, delivery)
            queue.extras = None  # The page may be out of date now. The next turn reads it again.
        else:
            lane.pending -= 1
            _start(book, endpoint, lane, delivery, room, starts, extra)
            _charge(book, endpoint)
        rotation.append(queue)

    for queue in queues:
        if head := heads.get(queue.endpoint.id):
            unread = book.now if len(head.rows) == head.limit else NEVER
            queue.lane.due_at = next((d.due_at for d in queue.line if d.state == "pending"), unread)


def _extras(
    book: Book, endpoint: Endpoint, head: Head | None, line: deque[Delivery]
) -> Iterator[tuple[Delivery, ExtraKind]] | None:
    lane, fresh = book.lanes[endpoint.id], book.fresh.get(endpoint.id, [])
    after = catch_up.read_from(book, lane)
    if after is None or (head is None and lane.pending > len(fresh)):
        return None
    if endpoint.ordered:
        return catch_up.choose(book, lane, [line[0]], None) if line else None
    stored = head.page if head else []
    end = stored[-1].created_at if head and len(stored) == head.page_limit else None
    page = [row for row in stored if not book.is_stale(row)]
    page += [each for each in fresh if after < each.created_at <= (end or NEVER)]
    return catch_up.choose(book, lane, sorted(page, key=_BY_AGE), end)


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
    book: Book,
    endpoint: Endpoint,
    lane: Lane,
    delivery: Delivery,
    room: Room,
    starts: list[Start],
    extra: ExtraKind | None = None,
) -> None:
    if delivery.first_attempt_at is None:
        delivery.first_attempt_at = book.now
        delivery.deadline = min(delivery.deadline, book.now + book.policy.window)
    until = book.now + book.policy.timeout + LEASE_MARGIN
    test = delivery.trigger == "test"
    book.lease(delivery, Lease(delivery.attempt_count + 1, book.now, until, test, False, extra))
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
