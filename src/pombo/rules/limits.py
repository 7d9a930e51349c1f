"""An account's backlog, quota and slots, and each endpoint's share of them."""

from pombo.rules.book import Book
from pombo.rules.records import Endpoint, Lane, Ledger
from pombo.rules.times import DAY, next_midnight


def attempts_today(ledger: Ledger, now: int) -> int:
    return ledger.attempts if ledger.day >= now // DAY else 0


def _share(book: Book, endpoint: Endpoint, limit: int) -> int:
    """The last quarter of a limit is kept for healthy endpoints, while there are any."""
    if endpoint.failing and book.has_healthy_endpoint():
        return limit - limit // 4
    return limit


def max_backlog(book: Book, endpoint: Endpoint) -> int:
    """How long the account's backlog can be made by a delivery to this endpoint."""
    return _share(book, endpoint, book.policy.max_backlog)


def quota_left(book: Book, endpoint: Endpoint) -> int:
    limit = _share(book, endpoint, book.policy.daily_attempts)
    return limit - attempts_today(book.ledger, book.now)


def free_slots(book: Book, endpoint: Endpoint, lane: Lane) -> int:
    own = 1 if endpoint.ordered else book.policy.endpoint_concurrency
    return min(own - len(lane.leases), book.policy.account_concurrency - book.in_flight)


def opens_at(book: Book, endpoint: Endpoint, lane: Lane) -> int | None:
    """From when the endpoint may start an attempt; None if it waits for more than time."""
    if endpoint.state != "active" or free_slots(book, endpoint, lane) <= 0:
        return None
    if lane.matched_until is not None:
        return None
    if quota_left(book, endpoint) <= 0:
        return next_midnight(book.now)
    return lane.held_until
