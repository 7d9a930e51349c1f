"""What the passing of time alone does: leases run out, deadlines pass, and accounts wake."""

from pombo.rules import catch_up, limits, notices, results
from pombo.rules.book import Book
from pombo.rules.outcome import Outcome
from pombo.rules.records import Delivery, Endpoint, Lane
from pombo.rules.times import NEVER


def interrupt(book: Book, sending: Delivery) -> None:
    """Take over an attempt whose node never reported back."""
    results.finish(book, sending, Outcome(error="interrupted", cause="result_lost"))


def expire(book: Book, pending: Delivery) -> None:
    book.end_pending(pending, "expired")
    if pending.attempt_count and pending.endpoint_id in book.endpoints:
        notices.exhausted(book, book.endpoints[pending.endpoint_id], pending)


def close(book: Book, leases_hold_until: int = 0) -> None:
    """Work out when the account next needs a turn. Every transaction ends with this."""
    chores_at = sends_at = due_at = NEVER
    for endpoint_id, lane in list(book.lanes.items()):
        endpoint = book.endpoints.get(endpoint_id)
        for lease in lane.leases.values():
            chores_at = min(chores_at, max(lease.until, leases_hold_until))
        if lane.cuts or lane.tests or lane.notice_owed or lane.matched_until is not None:
            chores_at = min(chores_at, _next_chore(book, endpoint, lane))
        if lane.failures or lane.catch_up:
            catch_up.keep_state(book, lane)
        if endpoint is None:
            if not (lane.leases or lane.cuts or lane.tests):
                del book.lanes[endpoint_id]
        elif not lane.pending:
            lane.due_at = lane.expires_at = NEVER
        else:
            for delivery in book.fresh.get(endpoint_id, ()):
                if delivery.state == "pending":
                    lane.due_at = min(lane.due_at, delivery.due_at)
                    lane.expires_at = min(lane.expires_at, delivery.deadline)
            chores_at = min(chores_at, lane.expires_at)
            if endpoint.state == "active":
                due_at = min(due_at, lane.due_at)
            if (opens_at := limits.opens_at(book, endpoint, lane)) is not None:
                next_at = min(lane.due_at, catch_up.next_extra_at(book, lane))
                sends_at = min(sends_at, max(opens_at, next_at, book.not_before))
    book.account.due_at = None if due_at == NEVER else due_at
    book.account.wake_at = _wake_at(book, min(chores_at, sends_at))


def _next_chore(book: Book, endpoint: Endpoint | None, lane: Lane) -> int:
    if lane.cuts or lane.matched_until is not None:
        return book.now
    if endpoint is None:
        return book.now if lane.tests else NEVER
    times = [*lane.tests]
    if lane.tests and limits.free_slots(book, endpoint, lane) > 0:
        times.append(book.now)
    if lane.notice_owed and not notices.state_notice_wait(book, endpoint):
        notices.state_changed(book, endpoint)
    elif lane.notice_owed:
        times.append(book.now + notices.state_notice_wait(book, endpoint))
    return min(times, default=NEVER)


def _wake_at(book: Book, needed_at: int) -> int | None:
    before = book.account.wake_at
    if before is not None and before > book.now:
        # Waking early is harmless, and leaving the column alone spares its index.
        return min(before, max(needed_at, book.now))
    if needed_at > book.now:
        return None if needed_at == NEVER else needed_at
    # Accounts wait in the order of `wake_at`. One that was just served goes to the back.
    return book.now if book.served or before is None else before
