"""Sending an event again: one delivery (resend), or all that an endpoint missed (recover)."""

from pombo.domain.policy import Policy
from pombo.domain.records import Delivery, Endpoint
from pombo.domain.refusal import Refusal
from pombo.models import Recovery
from pombo.rules import limits, states
from pombo.rules.locked_account import LockedAccount
from pombo.rules.publishing import new_delivery

MAX_RECOVERED = 5000
BACKLOG_RETRY_S = 60


def check_resend(
    policy: Policy, delivery: Delivery, endpoint: Endpoint | None, body_kept: bool, matches: bool
) -> Endpoint:
    """Refuse a delivery that cannot be resent. Limits that pass with time are left to `resend`.

    `matches` says whether its event passes the endpoint's present types and filter.
    """
    if delivery.trigger == "test":
        raise Refusal("not_resendable", "A test cannot be resent. Send a new test.")
    if delivery.state not in ("failed", "delivered"):
        detail = f"The delivery is {delivery.state}; only a failed or delivered one can be resent."
        raise Refusal("not_resendable", detail)
    if policy.on_edit == "cancel" and endpoint and delivery.created_at < endpoint.changed_at:
        detail = (
            "The endpoint's URL, event types, channels or filter have changed since this delivery."
        )
        raise Refusal("endpoint_changed", detail)
    endpoint = states.require_active(endpoint)
    if not body_kept:
        raise Refusal("body_expired", "The event's body is no longer kept.")
    if not matches:
        detail = "This event no longer matches the endpoint's event types and filter."
        raise Refusal("endpoint_changed", detail)
    return endpoint


def resend(locked: LockedAccount, endpoint: Endpoint, delivery: Delivery) -> Delivery:
    """Call `check_resend` first."""
    if locked.ledger.backlog >= limits.max_backlog(locked, endpoint):
        detail = "The account's backlog is full. Try again when some of it has been delivered."
        raise Refusal("backlog_limit", detail, BACKLOG_RETRY_S)
    locked.spend("resends", locked.policy.resends_per_minute)
    return _again(locked, endpoint, delivery)


def hasten(locked: LockedAccount, delivery: Delivery) -> bool:
    """Have an unfinished delivery tried now. False if it has ended, or its schedule is fixed."""
    unfinished = delivery.state in ("pending", "sending") and delivery.trigger != "test"
    if not (unfinished and locked.policy.catch_up):
        return False
    states.require_active(locked.endpoints.get(delivery.endpoint_id))
    locked.spend("resends", locked.policy.resends_per_minute)
    if delivery.state == "pending" and delivery.due_at > locked.now:
        # The retry that it was waiting for is given back, to be scheduled again if this fails.
        delivery.due_at, delivery.slots_used = locked.now, max(delivery.slots_used - 1, 0)
        locked.touch(delivery)
        locked.recheck_queue(locked.lanes[delivery.endpoint_id])
    return True


def was_missed(policy: Policy, latest: Delivery, endpoint: Endpoint, recovery: Recovery) -> bool:
    """Whether recover takes an event, given its latest delivery to the endpoint."""
    if latest.trigger == "test" or (recovery.reasons and latest.reason not in recovery.reasons):
        return False
    if latest.created_at < endpoint.changed_at:
        reaches_back = policy.on_edit == "keep" or recovery.include_changed
        return reaches_back and latest.state in ("failed", "cancelled")
    return latest.state == "failed"


def recover_room(backlog: int, max_backlog: int) -> int:
    """Recover fills the backlog to half at most, so that live events still fit."""
    return max(0, min(MAX_RECOVERED, max_backlog // 2 - backlog))


def recover(locked: LockedAccount, endpoint: Endpoint, missed: list[Delivery]) -> None:
    states.require_active(endpoint)
    locked.spend("resends", locked.policy.resends_per_minute)
    for delivery in missed:
        _again(locked, endpoint, delivery)


def _again(locked: LockedAccount, endpoint: Endpoint, old: Delivery) -> Delivery:
    delivery = new_delivery(
        locked, endpoint, "resend", old.event_id, old.event_type, old.published_at, old.size
    )
    delivery.traceparent = old.traceparent
    locked.queue(delivery, locked.now)
    return delivery
