"""What a finished attempt does to its delivery and its endpoint."""

from copy import copy

from pombo.models import Reason
from pombo.rules import catch_up, health, notices, schedule, states
from pombo.rules.book import Book, Recorded
from pombo.rules.outcome import Outcome
from pombo.rules.policy import Action
from pombo.rules.publishing import TEST_TYPE
from pombo.rules.records import Attempt, Delivery, Endpoint, Hour, Lane, Lease
from pombo.rules.times import HOUR, MINUTE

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
    if outcome.error != "interrupted":  # That says nothing about the endpoint.
        _count(book, delivery.endpoint_id, lane, attempt)

    if endpoint is None:
        book.end(delivery, None if attempt.succeeded else "endpoint_removed")
    elif delivery.created_at < endpoint.changed_at and delivery.generation != lane.generation:
        # An edit has cancelled the queue that it came from.
        book.end(delivery, None if attempt.succeeded else "endpoint_changed")
    elif attempt.succeeded:
        book.end(delivery, None)
        if not lease.url_changed:
            endpoint = health.note_success(book, endpoint, lease, outcome)
        if lease.test and delivery.event_type == TEST_TYPE:
            book.put_endpoint(endpoint, tested=True)
    else:
        _after_failure(book, endpoint, delivery, lease, attempt, outcome)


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
        extra=catch_up.was_taken(outcome) if lease.extra else None,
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


def _after_failure(
    book: Book,
    endpoint: Endpoint,
    delivery: Delivery,
    lease: Lease,
    attempt: Attempt,
    outcome: Outcome,
) -> None:
    lane = book.lanes[endpoint.id]
    retry_after = schedule.read_retry_after(outcome.retry_after, attempt.ended_at)
    if outcome.error == "interrupted":
        catch_up.note_interruption(lane, lease.extra)
    elif not lease.url_changed:
        endpoint = health.note_failure(book, endpoint, lease, outcome, retry_after)
    action = "retry" if lease.url_changed else _action(book, outcome)
    # Edits were dealt with already, so an older generation means it was disabled meanwhile.
    disabled = delivery.generation != lane.generation

    if lease.event_deleted:
        book.end(delivery, "event_deleted")
    elif lease.unwanted:
        book.end(delivery, "endpoint_changed")
    elif lease.test:
        book.end(delivery, _why_test_failed(outcome))
    elif action != "retry":
        unsafe = outcome.error == "unsafe_address"
        book.end(delivery, "unsafe_address" if unsafe else "rejected")
        if action == "disable" and not disabled:
            states.enter(book, endpoint, "disabled", "rejected")
        elif action == "pause" and not disabled:
            states.enter(book, endpoint, "paused", "unsafe_address" if unsafe else "rejected")
    elif disabled:
        book.end(delivery, "endpoint_disabled")
    elif lease.url_changed:
        book.queue(delivery, min(delivery.due_at, book.now))  # To the new URL, at once.
    else:
        _retry(book, endpoint, delivery, attempt, retry_after)


def _action(book: Book, outcome: Outcome) -> Action:
    if outcome.error == "unsafe_address":
        return book.policy.on_unsafe_address
    if outcome.error is None and outcome.status_code is not None:
        return book.policy.action(outcome.status_code)
    return "retry"


def _why_test_failed(outcome: Outcome) -> Reason:
    match outcome.error:
        case "challenge_mismatch" | "unsafe_address":
            return outcome.error
        case None:
            return "rejected"
    return "attempts_exhausted"


def _retry(
    book: Book, endpoint: Endpoint, delivery: Delivery, attempt: Attempt, retry_after: int | None
) -> None:
    lane = book.lanes[endpoint.id]
    if catch_up.sent_to_old_url(lane, delivery):
        delivery.extra_sends = 0
    delivery.failed_at, delivery.not_before = attempt.recorded_at, retry_after or 0
    delivery.deadline = book.deadline(delivery)

    plan: tuple[int, int] | None
    if attempt.extra:
        delivery.extra_sends += attempt.extra == "maybe_taken"
        plan = schedule.after_extra_attempt(delivery, retry_after), delivery.slots_used
    elif attempt.error == "interrupted" and delivery.interruptions < _FREE_INTERRUPTIONS:
        delivery.interruptions += 1
        plan = delivery.due_at, delivery.slots_used  # Back to its place at the head of the queue.
    else:
        plan = schedule.next_attempt(
            book.policy, delivery, attempt.started_at, attempt.ended_at, retry_after, book.random
        )
    if retry_after and attempt.status_code == 429:
        # The hold is for the other deliveries, so it must not outlast this one's last chance.
        hold = min(retry_after, attempt.ended_at + _LONGEST_HOLD, plan[0] if plan else retry_after)
        lane.held_until = max(lane.held_until, hold)
    if plan:
        due_at, delivery.slots_used = plan
        book.queue(delivery, due_at)
    else:
        book.end(delivery, "attempts_exhausted")
        notices.exhausted(book, endpoint, delivery)
