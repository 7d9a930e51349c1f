"""An account's backlog, quota and slots, and each endpoint's share of them."""

from pombo.domain.records import Endpoint, Lane, Ledger
from pombo.domain.times import DAY, MILLISECOND, SECOND, next_midnight
from pombo.rules import holding
from pombo.rules.locked_account import LockedAccount

# A turn always comes a little after the moment it was wanted. An endpoint with a rate may make up
# for this much of that lateness, or else it would lose some of its rate at every attempt.
_RATE_SLACK = 20 * MILLISECOND


def attempts_today(ledger: Ledger, now: int) -> int:
    return ledger.attempts if ledger.day >= now // DAY else 0


def _share(locked: LockedAccount, endpoint: Endpoint, limit: int) -> int:
    """The last quarter of a limit is kept for healthy endpoints, while there are any."""
    if endpoint.failing and locked.has_healthy_endpoint():
        return limit - limit // 4
    return limit


def max_backlog(locked: LockedAccount, endpoint: Endpoint) -> int:
    """The size of the account's backlog at which this endpoint gets no new deliveries."""
    limit = locked.policy.max_backlog
    # A consumer's absence must not cost the account's other endpoints their events.
    is_away = endpoint.is_pulled and locked.lanes[endpoint.id].is_unattended(locked.now)
    if is_away and len(locked.endpoints) > 1:
        return limit - limit // 4
    return _share(locked, endpoint, limit)


def quota_left(locked: LockedAccount, endpoint: Endpoint) -> int:
    limit = _share(locked, endpoint, locked.policy.daily_attempts)
    return limit - attempts_today(locked.ledger, locked.now)


def free_slots(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> int:
    own = min(1, locked.endpoint_slots) if endpoint.ordered else locked.endpoint_slots
    shared = locked.policy.account_concurrency - locked.in_flight
    if shared == 1 and locked.in_flight and not endpoint.is_pulled and _consumer_needs_slot(locked):
        shared = 0
    return min(own - lane.slots_taken, shared)


def _consumer_needs_slot(locked: LockedAccount) -> bool:
    """Turns refill each slot as they free it, so one has to be kept free for a fetch."""
    pulled = [(each, locked.lanes[each.id]) for each in locked.endpoints.values() if each.is_pulled]
    return not any(lane.batches for _, lane in pulled) and any(
        lane.tests or (lane.pending and endpoint.state == "active") for endpoint, lane in pulled
    )


def opens_at(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> int | None:
    """The time from which the endpoint may start an attempt.

    None if something other than time is in the way, such as a pause or a lack of free slots.
    """
    if endpoint.state != "active" or lane.matched_until is not None:
        return None
    # An attempt in flight frees a slot when it ends. Under a hold there may be no such attempt.
    if free_slots(locked, endpoint, lane) <= 0 and locked.in_flight:
        return None
    if quota_left(locked, endpoint) <= 0:
        return next_midnight(locked.now)
    resumes_at = locked.now + holding.RECHECK if locked.held else locked.resumes_at
    return max(lane.held_until, lane.paced_until, resumes_at)


def pace(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> None:
    """Count an attempt that starts now against the endpoint's rate, if it has one.

    The gap between attempts is widened by its share of the slack. However the slack is used, any
    `rate` + 1 attempts then span a second or more, so no second has more than `rate`.
    """
    if rate := endpoint.rate_per_second or locked.account.rate_per_second:
        gap = -(-(SECOND + _RATE_SLACK) // rate)
        lane.paced_until = max(lane.paced_until, locked.now - _RATE_SLACK) + gap
    else:
        lane.paced_until = 0
