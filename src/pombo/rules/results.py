"""What a finished attempt does to its delivery and its endpoint."""

from copy import copy

from pombo.domain.outcome import Outcome
from pombo.domain.records import PROMPT, Attempt, Delivery, Endpoint, Hour, Lane, Lease
from pombo.domain.times import HOUR, MINUTE
from pombo.models import Reason
from pombo.rules import catch_up, health, notices, schedule, states
from pombo.rules.locked_account import LockedAccount, Recorded
from pombo.rules.publishing import TEST_TYPE

_FREE_INTERRUPTIONS = 3
_LONGEST_HOLD = 5 * MINUTE


def finish(locked: LockedAccount, sent: Delivery, outcome: Outcome) -> None:
    """Apply the result of an attempt at `sent`. It is ignored if the attempt's lease has gone."""
    lane = locked.lanes.get(sent.endpoint_id)
    lease = lane.leases.get(sent.created_at) if lane else None
    if lane is None or lease is None or lease.number != sent.attempt_count + 1:
        return
    locked.release(sent)
    delivery = copy(sent)  # `sent` stays unchanged, to be used again if this transaction fails.
    delivery.attempt_count += 1
    locked.touch(delivery)

    endpoint = locked.endpoints.get(delivery.endpoint_id)
    attempt = _record(locked, endpoint, delivery, lease, outcome)
    if outcome.error != "interrupted":  # An interruption says nothing about the endpoint.
        _count(locked, delivery.endpoint_id, lane, attempt)

    if endpoint is None:
        locked.end(delivery, None if attempt.succeeded else "endpoint_removed")
    elif delivery.created_at < endpoint.changed_at and delivery.generation != lane.generation:
        # An edit has cancelled the queue that it came from.
        locked.end(delivery, None if attempt.succeeded else "endpoint_changed")
    elif attempt.succeeded:
        locked.end(delivery, None)
        if not lease.url_changed:
            endpoint = health.note_success(locked, endpoint, lease, outcome)
        if lease.test and delivery.event_type == TEST_TYPE:
            locked.put_endpoint(endpoint, tested=True)
    else:
        _after_failure(locked, endpoint, delivery, lease, attempt, outcome)


def _record(
    locked: LockedAccount,
    endpoint: Endpoint | None,
    delivery: Delivery,
    lease: Lease,
    outcome: Outcome,
) -> Attempt:
    attempt = Attempt(
        event_id=delivery.event_id,
        ordinal=delivery.ordinal,
        number=lease.number,
        account=locked.account.key,
        recorded_at=locked.tick(),
        started_at=lease.started_at,
        duration_us=outcome.duration_us,
        status_code=outcome.status_code,
        error=outcome.error,
        excerpt=None if lease.event_deleted else outcome.excerpt or None,
        cause=outcome.cause,
        extra=("maybe_taken" if outcome.maybe_taken else "not_taken") if lease.extra else None,
    )
    if not attempt.succeeded or lease.number > 1 or lease.started_at > delivery.created_at + PROMPT:
        attempt.endpoint_id = delivery.endpoint_id
    origin = endpoint.origin if endpoint else None
    locked.changes.recorded.append(Recorded(locked.account.id, origin, delivery, attempt))
    return attempt


def _count(locked: LockedAccount, endpoint_id: str, lane: Lane, attempt: Attempt) -> None:
    hour = locked.now - locked.now % HOUR
    if hour > lane.hour:
        if lane.hour:
            locked.changes.hours.append(Hour(endpoint_id, lane.hour, lane.succeeded, lane.failed))
        lane.hour, lane.succeeded, lane.failed = hour, 0, 0
    if attempt.succeeded:
        lane.succeeded += 1
    else:
        lane.failed += 1


def _after_failure(
    locked: LockedAccount,
    endpoint: Endpoint,
    delivery: Delivery,
    lease: Lease,
    attempt: Attempt,
    outcome: Outcome,
) -> None:
    lane = locked.lanes[endpoint.id]
    retry_after = outcome.retry_at(attempt.ended_at)
    if outcome.error == "interrupted":
        catch_up.note_interruption(lane, lease.extra)
    elif not lease.url_changed:
        endpoint = health.note_failure(locked, endpoint, lease, outcome, retry_after)
    action = "retry" if lease.url_changed else outcome.action(locked.policy)
    # `finish` has dealt with edits, so an older generation means that the endpoint was disabled
    # while this attempt was in flight.
    disabled = delivery.generation != lane.generation

    if lease.event_deleted:
        locked.end(delivery, "event_deleted")
    elif lease.unwanted:
        locked.end(delivery, "endpoint_changed")
    elif lease.test:
        locked.end(delivery, _why_test_failed(outcome))
    elif action != "retry":
        unsafe = outcome.error == "unsafe_address"
        locked.end(delivery, "unsafe_address" if unsafe else "rejected")
        if action == "disable" and not disabled:
            states.enter(locked, endpoint, "disabled", "rejected")
        elif action == "pause" and not disabled:
            states.enter(locked, endpoint, "paused", "unsafe_address" if unsafe else "rejected")
    elif disabled:
        locked.end(delivery, "endpoint_disabled")
    elif lease.url_changed:
        locked.queue(delivery, min(delivery.due_at, locked.now))  # It goes to the new URL at once.
    else:
        _retry(locked, endpoint, delivery, attempt, retry_after, outcome.slows_endpoint)


def _why_test_failed(outcome: Outcome) -> Reason:
    match outcome.error:
        case "challenge_mismatch" | "unsafe_address":
            return outcome.error
    return "rejected" if outcome.answered else "attempts_exhausted"


def _retry(
    locked: LockedAccount,
    endpoint: Endpoint,
    delivery: Delivery,
    attempt: Attempt,
    retry_after: int | None,
    slows_endpoint: bool,
) -> None:
    lane = locked.lanes[endpoint.id]
    if catch_up.sent_to_old_url(lane, delivery):
        delivery.extra_sends = 0
    delivery.failed_at, delivery.not_before = attempt.recorded_at, retry_after or 0
    delivery.deadline = locked.deadline(delivery)

    plan: tuple[int, int] | None
    if attempt.extra:
        delivery.extra_sends += attempt.extra == "maybe_taken"
        plan = schedule.after_extra_attempt(delivery, retry_after), delivery.slots_used
    elif attempt.error == "interrupted" and delivery.interruptions < _FREE_INTERRUPTIONS:
        delivery.interruptions += 1
        plan = delivery.due_at, delivery.slots_used  # Back to its place at the head of the queue.
    else:
        plan = schedule.next_attempt(
            locked.policy,
            delivery,
            attempt.started_at,
            attempt.ended_at,
            retry_after,
            locked.random,
        )
    if retry_after and slows_endpoint:
        # This wait delays all of the endpoint's queue. It ends by this one's next attempt, or
        # it could make this one miss its deadline.
        hold = min(retry_after, attempt.ended_at + _LONGEST_HOLD, plan[0] if plan else retry_after)
        lane.held_until = max(lane.held_until, hold)
    if plan:
        due_at, delivery.slots_used = plan
        locked.queue(delivery, due_at)
    else:
        locked.end(delivery, "attempts_exhausted")
        notices.exhausted(locked, endpoint, delivery)
