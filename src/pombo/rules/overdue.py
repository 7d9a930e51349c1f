"""What the passing of time alone does: leases run out, deadlines pass, and accounts wake."""

from pombo.domain.outcome import Outcome
from pombo.domain.records import Delivery, Endpoint, Lane
from pombo.domain.times import NEVER
from pombo.rules import catch_up, limits, notices, results
from pombo.rules.locked_account import LockedAccount


def interrupt(locked: LockedAccount, sending: Delivery) -> None:
    """Take over an attempt whose node, or whose consumer, never reported back."""
    outcome = Outcome(error="interrupted", cause="result_lost")
    if locked.lanes[sending.endpoint_id].batches is not None:
        waited = locked.policy.timeout
        outcome = Outcome(error="timeout", duration_us=waited, cause="not_acknowledged")
    results.finish(locked, sending, outcome)


def expire(locked: LockedAccount, pending: Delivery) -> None:
    locked.end_pending(pending, "expired")
    if pending.attempt_count and pending.endpoint_id in locked.endpoints:
        notices.exhausted(locked, locked.endpoints[pending.endpoint_id], pending)


def schedule_next_wake(locked: LockedAccount, leases_hold_until: int = 0) -> None:
    """Work out when the account next needs a turn. Every transaction ends with this."""
    upkeep_at = sends_at = due_at = NEVER
    for endpoint_id, lane in list(locked.lanes.items()):
        endpoint = locked.endpoints.get(endpoint_id)
        for lease in lane.leases.values():
            upkeep_at = min(upkeep_at, max(lease.until, leases_hold_until))
        if lane.cuts or lane.tests or lane.notice_owed or lane.matched_until is not None:
            upkeep_at = min(upkeep_at, _next_upkeep(locked, endpoint, lane))
        if lane.failures or lane.catch_up:
            catch_up.keep_state(locked, lane)
        if endpoint is None:
            if not (lane.leases or lane.cuts or lane.tests):
                del locked.lanes[endpoint_id]
            continue
        if lane.tls_notice_at is not None:
            if lane.tls_notice_at <= locked.now:
                notices.certificate_expiring(locked, endpoint)
            upkeep_at = min(upkeep_at, lane.tls_notice_at or NEVER)
        locked.update_queue_times(endpoint_id, lane)
        if lane.pending:
            upkeep_at = min(upkeep_at, lane.expires_at)
        if lane.batches is not None:  # No turn sends these, so they are neither due nor late.
            _schedule_next_offer(locked, endpoint, lane)
        elif lane.pending:
            if endpoint.state == "active":
                due_at = min(due_at, lane.due_at)
            sends_at = min(sends_at, max(_next_start(locked, endpoint, lane), locked.not_before))
    locked.account.due_at = None if due_at == NEVER else due_at
    locked.account.wake_at = _wake_at(locked, min(upkeep_at, sends_at))


def _next_start(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> int:
    if (opens_at := limits.opens_at(locked, endpoint, lane)) is None:
        return NEVER
    return max(opens_at, min(lane.due_at, catch_up.next_extra_at(locked, lane)))


def _next_test_start(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> int:
    if lane.tests and limits.free_slots(locked, endpoint, lane) > 0:
        return max(locked.now, lane.paced_until)
    return NEVER


def _schedule_next_offer(locked: LockedAccount, endpoint: Endpoint, lane: Lane) -> None:
    """Waiting consumers sleep until `offers_at` as they read it, so a nearer time wakes them."""
    offers_at = _next_start(locked, endpoint, lane) if lane.pending else NEVER
    offers_at = min(offers_at, _next_test_start(locked, endpoint, lane))
    if max(offers_at, locked.now) < lane.offers_at:
        locked.changes.offers[endpoint.id] = locked.tick()
    lane.offers_at = offers_at


def _next_upkeep(locked: LockedAccount, endpoint: Endpoint | None, lane: Lane) -> int:
    if lane.cuts or lane.matched_until is not None:
        return locked.now
    if endpoint is None:
        return locked.now if lane.tests else NEVER
    times = [*lane.tests]
    if lane.batches is None:
        times.append(_next_test_start(locked, endpoint, lane))
    if lane.notice_owed and not notices.state_notice_wait(locked, endpoint):
        notices.state_changed(locked, endpoint)
    elif lane.notice_owed:
        times.append(locked.now + notices.state_notice_wait(locked, endpoint))
    return min(times, default=NEVER)


def _wake_at(locked: LockedAccount, needed_at: int) -> int | None:
    before = locked.account.wake_at
    if before is not None and before > locked.now:
        # Waking early is harmless, and an unchanged column saves a write to its index.
        return min(before, max(needed_at, locked.now))
    if needed_at > locked.now:
        return None if needed_at == NEVER else needed_at
    # Accounts are served in the order of `wake_at`, so one that was just served goes last.
    return locked.now if locked.served or before is None else before
