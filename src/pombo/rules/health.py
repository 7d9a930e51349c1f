"""What each attempt says about its endpoint: whether it is quick, failing, or gone for good."""

from pombo.domain.outcome import Outcome
from pombo.domain.records import Endpoint, Lane, Lease
from pombo.domain.times import DAY
from pombo.rules import catch_up, states
from pombo.rules.capacity import QUICK
from pombo.rules.locked_account import LockedAccount

_BROKEN_AFTER = 10


def note_success(
    locked: LockedAccount, endpoint: Endpoint, lease: Lease, outcome: Outcome
) -> Endpoint:
    lane = locked.lanes[endpoint.id]
    lane.quick = outcome.duration_us < QUICK
    if lane.catch_up:
        catch_up.note_success(locked, lane, lease.extra)
    lane.failures, lane.failing_days = 0, None
    return locked.put_endpoint(endpoint, broken=False) if endpoint.broken else endpoint


def note_failure(
    locked: LockedAccount,
    endpoint: Endpoint,
    lease: Lease,
    outcome: Outcome,
    retry_after: int | None,
) -> Endpoint:
    lane = locked.lanes[endpoint.id]
    lane.quick = outcome.duration_us < QUICK
    lane.failures += 1
    catch_up.note_failure(locked, lane, lease.extra, outcome, retry_after)
    if (broken := lane.failures >= _BROKEN_AFTER) != endpoint.broken:
        endpoint = locked.put_endpoint(endpoint, broken=broken)
    if endpoint.state == "active" and not (lease.test or locked.held):
        failing_for, limit = _count_failing_day(locked, lane), locked.policy.disable_after
        if limit is not None and failing_for >= limit:
            endpoint = states.enter(locked, endpoint, "disabled", "failing")
    return endpoint


def _count_failing_day(locked: LockedAccount, lane: Lane) -> int:
    """For how long the endpoint has failed daily. A day without a failure starts the count anew."""
    now = locked.now
    since, last_day = lane.failing_days or (now, 0)
    # A hold also restarts the count, because the endpoint had no chance to succeed during it.
    if (now - since) // DAY > last_day + 1 or since < locked.resumes_at:
        since = now
    lane.failing_days = since, (now - since) // DAY
    return now - since
