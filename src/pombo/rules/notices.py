"""What the platform is told about its customers' webhooks, and how seldom."""

from typing import Any, get_args

from pombo.models import NOTICES_ACCOUNT, EndpointState
from pombo.rules.book import Book
from pombo.rules.records import Delivery, Endpoint
from pombo.rules.times import HOUR, next_midnight

TYPES = {
    *(f"endpoint.{state}" for state in get_args(EndpointState)),
    "delivery.exhausted",
    "account.backlog_reached",
    "account.quota_reached",
}
# For an endpoint, and for its account, which could otherwise flood with one endpoint after another.
_STATE_NOTICES_AN_HOUR = 10
_ACCOUNT_STATE_NOTICES_AN_HOUR = 60


def state_changed(book: Book, endpoint: Endpoint) -> None:
    """Past an hourly allowance the notice is owed, and later gives the state then."""
    lane = book.lanes[endpoint.id]
    lane.notice_owed = state_notice_wait(book, endpoint) > 0
    if not lane.notice_owed:
        book.use(f"state {endpoint.id}", HOUR)
        book.use("state", HOUR)
        _tell(book, f"endpoint.{endpoint.state}", endpoint)


def state_notice_wait(book: Book, endpoint: Endpoint) -> int:
    return max(
        book.wait(f"state {endpoint.id}", _STATE_NOTICES_AN_HOUR),
        book.wait("state", _ACCOUNT_STATE_NOTICES_AN_HOUR),
    )


def exhausted(book: Book, endpoint: Endpoint, delivery: Delivery) -> None:
    if _first_in(book, HOUR, f"exhausted {endpoint.id}"):
        fields = ("id", "event_id", "event_type", "reason", "attempt_count")
        about = {name: getattr(delivery, name) for name in fields}
        _tell(book, "delivery.exhausted", endpoint, delivery=about)


def backlog_reached(book: Book, endpoint: Endpoint) -> None:
    if _first_in(book, HOUR, "backlog"):
        _tell(book, "account.backlog_reached", endpoint, limit=book.policy.max_backlog)


def quota_reached(book: Book, endpoint: Endpoint) -> None:
    # Failing endpoints run out first, which must not use up the notice for the whole account.
    if _first_in(book, next_midnight(book.now) - book.now, f"quota {endpoint.failing}"):
        _tell(book, "account.quota_reached", endpoint, limit=book.policy.daily_attempts)


def _first_in(book: Book, period: int, subject: str) -> bool:
    if book.wait(subject, 1):
        return False
    book.use(subject, period)
    return True


def _tell(book: Book, event_type: str, endpoint: Endpoint, **more: Any) -> None:
    account = book.account
    if account.id == NOTICES_ACCOUNT:
        return  # A notice about notices would loop.
    fields = ("id", "origin", "description", "environment", "state", "state_reason", "failing")
    data = {
        "account": {"id": account.id, "name": account.name},
        "endpoint": {name: getattr(endpoint, name) for name in fields},
    }
    book.changes.notices.append((event_type, data | more))
