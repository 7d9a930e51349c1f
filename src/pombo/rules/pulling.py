"""Pull endpoints, whose attempts start when a consumer fetches them.

Turns start nothing for such an endpoint, and do not wake for what is due in its queue. They only
keep `lane.offers_at`, which tells a waiting consumer when to fetch. A fetch then runs the rules of
`dispatch` under the account's lock, as a turn would.

Each fetched delivery has a lease of its own, so results, retries and edits treat it like any other
attempt. The leases of one batch have the same `started_at`, and together they take one slot.
"""

from pombo.domain.outcome import Outcome
from pombo.domain.records import Delivery, Endpoint
from pombo.models import Failure
from pombo.rules import catch_up, dispatch, limits, results
from pombo.rules.dispatch import Head, Start
from pombo.rules.locked_account import LockedAccount

_BATCH_BYTES = 4 * 1024 * 1024
# Leases are in the account's ledger, which every publish rewrites. So once an account has this
# many, its further batches are small.
_MANY_LEASES = 1000
_SMALL_BATCH = 10


def fetch_test(locked: LockedAccount, endpoint: Endpoint, tests: list[Delivery]) -> list[Start]:
    """A waiting test goes before anything else, in a batch of its own."""
    lane = locked.lanes[endpoint.id]
    lane.tests = []
    starts: list[Start] = []
    for test in tests:
        if dispatch.end_test_if_outdated(locked, endpoint, test):
            continue
        if starts or not dispatch.has_room_for_test(locked, endpoint, lane):
            lane.tests.append(test.deadline)
        else:
            starts.append(dispatch.start(locked, endpoint, test, locked.tick()))
    return starts


def head_to_read(locked: LockedAccount, endpoint: Endpoint, wanted: int) -> Head | None:
    """None if the endpoint's queue has nothing that may be fetched now."""
    lane = locked.lanes[endpoint.id]
    opens_at = limits.opens_at(locked, endpoint, lane)
    if not lane.pending or opens_at is None or opens_at > locked.now:
        return None
    if lane.catch_up:
        catch_up.begin_if_due(locked, lane.catch_up)
    # As in a turn, one more row is read than can start, to say when the queue is next due.
    if endpoint.ordered:
        return Head(endpoint, lane, 2)
    leases = sum([len(each.leases) for each in locked.lanes.values()])
    size = min(wanted, max(_SMALL_BATCH, _MANY_LEASES - leases))
    return Head(endpoint, lane, size + 1, page_after=catch_up.read_from(locked, lane))


def fetch(locked: LockedAccount, head: Head) -> list[Start]:
    """Start one batch, from a head that has been read."""
    endpoint, lane, started_at = head.endpoint, head.lane, locked.tick()
    queue = dispatch.Queue.at_front(locked, endpoint.id, head)
    starts: list[Start] = []
    size = 0
    while (
        len(starts) < head.limit - 1
        and size < _BATCH_BYTES
        and lane.paced_until <= locked.now
        and limits.quota_left(locked, endpoint) > 0
        and (taken := queue.take(locked.now))
    ):
        if start := queue.start(locked, *taken, started_at):
            starts.append(start)
            size += start.delivery.size
    queue.note_front(locked, head)
    return starts


def acknowledge(locked: LockedAccount, sending: Delivery, failure: Failure | None) -> None:
    """A failure is judged as a webhook's answer with that status is. With none, it is retried."""
    lease = locked.lanes[sending.endpoint_id].leases[sending.created_at]
    duration_us = max(0, locked.now - lease.started_at)
    outcome = Outcome(duration_us=duration_us)
    if failure:
        outcome = Outcome(
            failure.status_code,
            None if failure.status_code else "try_again",
            duration_us,
            retry_after=str(failure.retry_after_s or ""),
            cause=None if failure.status_code else "consumer_failed",
        )
    results.finish(locked, sending, outcome)
