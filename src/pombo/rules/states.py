"""An endpoint's states, and what each does to its deliveries.

awaiting_test --activate, once tested--> active
active        --pause, a `pause` response, an unsafe address--> paused
paused        --activate--> active
active/paused --a `disable` response--> disabled
active        --failing daily for `disable_after`--> disabled
disabled      --activate, once tested--> active
any           --an edit that cancels or a new URL, under a challenge--> awaiting_test
"""

from pombo.domain.records import Cut, Endpoint
from pombo.domain.refusal import Refusal
from pombo.models import EndpointState, Reason, StateReason
from pombo.rules import notices
from pombo.rules.locked_account import LockedAccount

# The states that take no deliveries, and the reason recorded on those they miss.
MISSED: dict[EndpointState, Reason] = {
    "awaiting_test": "endpoint_untested",
    "disabled": "endpoint_disabled",
}


def enter(
    locked: LockedAccount,
    endpoint: Endpoint,
    state: EndpointState,
    reason: StateReason | None = None,
) -> Endpoint:
    if endpoint.state == state:
        return endpoint
    endpoint = locked.put_endpoint(
        endpoint, state=state, state_reason=reason, state_since=locked.tick(), tested=False
    )
    locked.lanes[endpoint.id].failing_days = None
    if state in MISSED:
        cut(locked, endpoint, MISSED[state])
    locked.log(endpoint, state, reason)
    notices.state_changed(locked, endpoint)
    return endpoint


def cut(locked: LockedAccount, endpoint: Endpoint, reason: Reason) -> None:
    """End all of an endpoint's pending deliveries, at a cost that does not grow with them."""
    lane = locked.lanes[endpoint.id]
    for delivery in locked.fresh.pop(endpoint.id, ()):
        lane.pending -= 1
        locked.end(delivery, reason)
    if lane.pending:
        lane.cuts.append(Cut(lane.generation, locked.tick(), reason))
    lane.generation += 1
    lane.pending = lane.held_until = 0
    lane.catch_up = lane.matched_until = None


def activate(locked: LockedAccount, endpoint: Endpoint) -> Endpoint:
    if endpoint.state in MISSED and not endpoint.tested:
        raise Refusal("test_required", "Test this endpoint, and activate it once a test passes.")
    return enter(locked, endpoint, "active")


def pause(locked: LockedAccount, endpoint: Endpoint) -> Endpoint:
    if endpoint.state != "paused":
        require_active(endpoint)
    return enter(locked, endpoint, "paused", "manual")


def require_active(endpoint: Endpoint | None) -> Endpoint:
    if endpoint is None:
        raise Refusal("endpoint_not_active", "The endpoint has been removed.")
    if endpoint.state != "active":
        raise Refusal(
            "endpoint_not_active", f"The endpoint is {endpoint.state}. Activate it first."
        )
    return endpoint
