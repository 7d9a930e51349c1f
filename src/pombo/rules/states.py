"""An endpoint's states, and what each does to its deliveries.

awaiting_test --activate, once tested--> active
active        --pause, a `pause` response, an unsafe address--> paused
paused        --activate--> active
active/paused --a `disable` response--> disabled
active        --failing daily for `disable_after`--> disabled
disabled      --activate, once tested--> active
any           --an edit that cancels or a new URL, under a challenge--> awaiting_test
"""

from pombo.models import EndpointState, Reason, StateReason
from pombo.rules import notices
from pombo.rules.book import Book
from pombo.rules.records import Cut, Endpoint
from pombo.rules.refusal import Refusal

# The states that take no deliveries, and the reason recorded on those they miss.
MISSED: dict[EndpointState, Reason] = {
    "awaiting_test": "endpoint_untested",
    "disabled": "endpoint_disabled",
}


def enter(
    book: Book, endpoint: Endpoint, state: EndpointState, reason: StateReason | None = None
) -> Endpoint:
    if endpoint.state == state:
        return endpoint
    endpoint = book.put_endpoint(
        endpoint, state=state, state_reason=reason, state_since=book.tick(), tested=False
    )
    book.lanes[endpoint.id].failing_days = None
    if state in MISSED:
        cut(book, endpoint, MISSED[state])
    book.log(endpoint, state, reason)
    notices.state_changed(book, endpoint)
    return endpoint


def cut(book: Book, endpoint: Endpoint, reason: Reason) -> None:
    """End all of an endpoint's pending deliveries, at a cost that does not grow with them."""
    lane = book.lanes[endpoint.id]
    for delivery in book.fresh.pop(endpoint.id, ()):
        lane.pending -= 1
        book.end(delivery, reason)
    if lane.pending:
        lane.cuts.append(Cut(lane.generation, book.tick(), reason))
    lane.generation += 1
    lane.pending = lane.held_until = 0
    lane.catch_up = lane.matched_until = None


def activate(book: Book, endpoint: Endpoint) -> Endpoint:
    if endpoint.state in MISSED and not endpoint.tested:
        raise Refusal("test_required", "Test this endpoint, and activate it once a test passes.")
    return enter(book, endpoint, "active")


def pause(book: Book, endpoint: Endpoint) -> Endpoint:
    if endpoint.state != "paused":
        require_active(endpoint)
    return enter(book, endpoint, "paused", "manual")


def require_active(endpoint: Endpoint | None) -> Endpoint:
    if endpoint is None:
        raise Refusal("endpoint_not_active", "The endpoint has been removed.")
    if endpoint.state != "active":
        raise Refusal(
            "endpoint_not_active", f"The endpoint is {endpoint.state}. Activate it first."
        )
    return endpoint
