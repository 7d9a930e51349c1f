"""What a finished attempt does to its delivery and its endpoint."""

from copy import copy

from pombo.models import Reason
from pombo.rules import notices, schedule, states
from pombo.rules.book import Book, Recorded
from pombo.rules.outcome import Outcome
from pombo.rules.policy import Action
from pombo.rules.publishing import TEST_TYPE
from pombo.rules.records import Attempt, Delivery, Endpoint, Hour, Lane, Lease
from pombo.rules.room import QUICK
from pombo.rules.times import HOUR, MINUTE

_BROKEN_AFTER = 10
_FREE_INTERRUPTIONS = 3
_LONGEST_HOLD = 5 * MINUTE


def finish(book: Book, sent: Delivery, outcome: Outcome) -> None:
    """Apply the result of the attempt that `sent` was started for, unless it was taken over."""
    lane = book.lanes.get(sent.endpoint_id)
    lease = lane.leases.get(sent.created_at) if lane else None
    if lane is None or lease is None or lease.number != sent.attempt_count + 1:
        return
    book.release(sent)
    delivery = copy(sent)  # If this transaction fails, the result is applied afresh.
    delivery.attempt_count += 1
    book.touch(delivery)

    endpoint = book.endpoints.get(delivery.endpoint_id)
    attempt = _record(book, endpoint, delivery, lease, outcome)
    current = endpoint if endpoint and delivery.created_at > endpoint.changed_at else None
    if outcome.error != "interrupted":  # That says nothing about the endpoint.
        _count(book, delivery.endpoint_id, lane, attempt)
        current = current and _judge_health(book, current, lane, attempt)

    if attempt.succeeded:
        book.end(delivery, None)
        if current and lease.test and delivery.event_type == TEST_TYPE:
            book.put_endpoint(current, tested=True)
    elif current is None:
        book.end(delivery, "endpoint_changed" if endpoint else "endpoint_removed")
    elif lease.event_deleted:
        book.end(delivery, "event_deleted")
    elif lease.test:
        book.end(delivery, _why_test_failed(outcome))
    else:
        _fail_or_retry(book, current, delivery, attempt, outcome)


def _record(
    book: Book, endpoint: Endpoint | None, delivery: Delivery, lease: Lease, outcome: Outcome
) -> Attempt:
    attempt = Attempt(
        event_id=delivery.event_id,
        ordinal=delivery.ordinal,
        number=lease.number,
        account=book.account.key,
        recorded_at=book.tick(),
        started_at=lease.started_at,
        duration_us=outcome.duration_us,
        status_code=outcome.status_code,
        error=outcome.error,
        excerpt=None if lease.event_deleted else outcome.excerpt or None,
        cause=outcome.cause,
    )
    origin = endpoint.origin if endpoint else None
    book.changes.recorded.append(Recorded(book.account.id, origin, delivery, attempt))
    return attempt


def _count(book: Book, endpoint_id: str, lane: Lane, attempt: Attempt) -> None:
    hour = book.now - book.now % HOUR
    if hour > lane.hour:
        if lane.hour:
            book.changes.hours.append(Hour(endpoint_id, lane.hour, lane.succeeded, lane.failed))
        lane.hour, lane.succeeded, lane.failed = hour, 0, 0
    if attempt.succeeded:
        lane.succeeded += 1
    else:
        lane.failed += 1


def _judge_health(book: Book, endpoint: Endpoint, lane: Lane, attempt: Attempt) -> Endpoint:
    lane.quick = attempt.duration_us < QUICK
    lane.failures = 0 if attempt.succeeded else lane.failures + 1
    broken = lane.failures >= _BROKEN_AFTER
    return endpoint if broken == endpoint.broken else book.put_endpoint(endpoint, broken=broken)


def _why_test_failed(outcome: Outcome) -> Reason:
    match outcome.error:
        case "challenge_mismatch" | "unsafe_address":
            return outcome.error
        case None:
            return "rejected"
    return "attempts_exhausted"


def _fail_or_retry(
    book: Book, endpoint: Endpoint, delivery: Delivery, attempt: Attempt, outcome: Outcome
) -> None:
    unsafe = outcome.error == "unsafe_address"
    action: Action = "pause" if unsafe else "retry"
    if outcome.error is None and outcome.status_code is not None:
        action = book.policy.action(outcome.status_code)
    # Changes were dealt with already, so an older generation means it was disabled meanwhile.
    overtaken = delivery.generation != book.lanes[endpoint.id].generation

    if action != "retry":
        book.end(delivery, "unsafe_address" if unsafe else "rejected")
        if action == "disable" and not overtaken:
            states.enter(book, endpoint, "disabled", "rejected")
        elif action == "pause" and not overtaken:
            states.enter(book, endpoint, "paused", "unsafe_address" if unsafe else "rejected")
    elif overtaken:
        book.end(delivery, "endpoint_disabled")
    elif outcome.error == "interrupted" and delivery.interruptions < _FREE_INTERRUPTIONS:
        delivery.interruptions += 1
        book.queue(delivery, delivery.due_at)  # Back to its place at the head of the queue.
    else:
        _retry(book, endpoint, delivery, attempt, outcome)


def _retry(
    book: Book, endpoint: Endpoint, delivery: Delivery, attempt: Attempt, outcome: Outcome
) -> None:
    ended_at = attempt.started_at + attempt.duration_us
    retry_after = schedule.read_retry_after(outcome.retry_after, ended_at)
    delivery.deadline = book.deadline(delivery)
    plan = schedule.next_attempt(
        book.policy, delivery, attempt.started_at, ended_at, retry_after, book.random
    )
    if retry_after and outcome.status_code == 429:
        # The hold is for the other deliveries, so it must not outlast this one's last chance.
        hold = min(retry_after, ended_at + _LONGEST_HOLD, plan[0] if plan else retry_after)
        lane = book.lanes[endpoint.id]
        lane.held_until = max(lane.held_until, hold)
    if plan:
        due_at, delivery.slots_used = plan
        book.queue(delivery, due_at)
    else:
        book.end(delivery, "attempts_exhausted")
        notices.exhausted(book, endpoint, delivery)
