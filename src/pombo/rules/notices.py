"""The notices that tell the platform about its customers' endpoints, and the limits on them."""

from typing import Any, get_args

from pombo.domain import certificates
from pombo.domain.records import Delivery, Endpoint
from pombo.domain.times import HOUR, next_midnight, to_datetime
from pombo.models import NOTICES_ACCOUNT, EndpointState
from pombo.rules.locked_account import LockedAccount

TYPES = {
    *(f"endpoint.{state}" for state in get_args(EndpointState)),
    "endpoint.certificate_expiring",
    "delivery.exhausted",
    "account.backlog_reached",
    "account.quota_reached",
}
# The account has a limit too. Otherwise it could send a flood by using one endpoint after another.
_STATE_NOTICES_AN_HOUR = 10
_ACCOUNT_STATE_NOTICES_AN_HOUR = 60
_CERTIFICATE_NOTICES_AN_HOUR = 60


def state_changed(locked: LockedAccount, endpoint: Endpoint) -> None:
    """Over the hourly limit, the notice is put off. When it is sent, it gives the latest state."""
    lane = locked.lanes[endpoint.id]
    lane.notice_owed = state_notice_wait(locked, endpoint) > 0
    if not lane.notice_owed:
        locked.use(f"state {endpoint.id}", HOUR)
        locked.use("state", HOUR)
        _tell(locked, f"endpoint.{endpoint.state}", endpoint)


def state_notice_wait(locked: LockedAccount, endpoint: Endpoint) -> int:
    return max(
        locked.wait(f"state {endpoint.id}", _STATE_NOTICES_AN_HOUR),
        locked.wait("state", _ACCOUNT_STATE_NOTICES_AN_HOUR),
    )


def watch_certificate(locked: LockedAccount, endpoint: Endpoint) -> None:
    """Schedule the next notice about the expiry of the endpoint's `tls`, if it has one."""
    tls = endpoint.credentials.tls
    next_at = certificates.next_notice_at(tls, locked.now) if tls else None
    locked.lanes[endpoint.id].tls_notice_at = next_at


def certificate_expiring(locked: LockedAccount, endpoint: Endpoint) -> None:
    """Over the account's hourly limit, the notice is put off."""
    if wait := locked.wait("certificate", _CERTIFICATE_NOTICES_AN_HOUR):
        locked.lanes[endpoint.id].tls_notice_at = locked.now + wait
        return
    if tls := endpoint.credentials.tls:
        locked.use("certificate", HOUR)
        expires_at = to_datetime(certificates.expiry(tls))
        _tell(locked, "endpoint.certificate_expiring", endpoint, expires_at=expires_at)
    watch_certificate(locked, endpoint)


def exhausted(locked: LockedAccount, endpoint: Endpoint, delivery: Delivery) -> None:
    if _first_in(locked, HOUR, f"exhausted {endpoint.id}"):
        fields = ("id", "event_id", "event_type", "reason", "attempt_count")
        about = {name: getattr(delivery, name) for name in fields}
        _tell(locked, "delivery.exhausted", endpoint, delivery=about)


def backlog_reached(locked: LockedAccount, endpoint: Endpoint) -> None:
    if _first_in(locked, HOUR, "backlog"):
        _tell(locked, "account.backlog_reached", endpoint, limit=locked.policy.max_backlog)


def quota_reached(locked: LockedAccount, endpoint: Endpoint) -> None:
    # Failing endpoints reach their share of the quota first. They get a notice of their own, so
    # that the platform is still told when the healthy ones reach the whole quota.
    if _first_in(locked, next_midnight(locked.now) - locked.now, f"quota {endpoint.failing}"):
        _tell(locked, "account.quota_reached", endpoint, limit=locked.policy.daily_attempts)


def _first_in(locked: LockedAccount, period: int, subject: str) -> bool:
    if locked.wait(subject, 1):
        return False
    locked.use(subject, period)
    return True


def _tell(locked: LockedAccount, event_type: str, endpoint: Endpoint, **more: Any) -> None:
    account = locked.account
    if account.id == NOTICES_ACCOUNT:
        return  # A notice about notices would loop.
    fields = ("id", "origin", "description", "environment", "state", "state_reason", "failing")
    data = {
        "account": {"id": account.id, "name": account.name},
        "endpoint": {name: getattr(endpoint, name) for name in fields},
    }
    locked.changes.notices.append((event_type, data | more))
