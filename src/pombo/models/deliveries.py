"""Deliveries, their attempts, and sending them again."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pombo.models.common import Input, Time

MAX_REMAINING = 10_000  # A recover counts `remaining` up to this, unless it is a dry run.
DeliveryState = Literal["pending", "sending", "delivered", "failed", "cancelled"]
Trigger = Literal["event", "resend", "test"]
Reason = Literal[
    "rejected",
    "attempts_exhausted",
    "expired",
    "unsafe_address",
    "backlog_limit",
    "endpoint_untested",
    "endpoint_disabled",
    "challenge_mismatch",
    "endpoint_removed",
    "endpoint_changed",
    "event_deleted",
]
WaitReason = Literal[
    "retry", "retry_after", "pause", "hold", "quota", "rate", "order", "queue", "consumer", "expiry"
]
AttemptError = Literal[
    "timeout",
    "dns_error",
    "connection_error",
    "tls_error",
    "invalid_response",
    "response_too_large",
    "unsafe_address",
    "challenge_mismatch",
    "interrupted",
    "token_error",
    # What a service answered, for the kinds of endpoint other than webhooks.
    "try_again",
    "refused",
    "credentials_wrong",
    "gone",
]


def is_success(error: AttemptError | None, status_code: int | None) -> bool:
    """A kind of endpoint that does not speak HTTP has no status."""
    return error is None and (status_code is None or 200 <= status_code < 300)


class Recovery(Input):
    since: Time
    until: Time | None = None
    reasons: Annotated[list[Reason], Meta(max_length=20)] | None = None
    include_changed: bool = False
    dry_run: bool = False


class Attempt(Struct):
    number: int
    started_at: datetime
    duration_ms: int
    status_code: int | None
    error: AttemptError | None
    response_excerpt: str | None
    cause: str | None = None
    cause_code: str | None = None
    cause_detail: str | None = None
    extra: bool = False

    @property
    def succeeded(self) -> bool:
        return is_success(self.error, self.status_code)


class Delivery(Struct):
    id: str
    event_id: str
    event_type: str
    endpoint_id: str
    trigger: Trigger
    state: DeliveryState
    reason: Reason | None
    attempt_count: int
    next_attempt_at: datetime | None
    created_at: datetime


class LaterDelivery(Struct):
    id: str
    state: DeliveryState
    created_at: datetime


class ListedDelivery(Delivery):
    later: LaterDelivery | None = None


class Waiting(Struct):
    """What a pending delivery waits for."""

    reason: WaitReason
    until: datetime | None = None
    behind: str | None = None


class DeliveryDetail(ListedDelivery, kw_only=True):
    attempts: list[Attempt]
    waiting: Waiting | None = None


class RecentAttempt(Struct):
    account: str
    recorded_at: datetime
    delivery: Delivery
    attempt: Attempt


class Recovered(Struct):
    queued: int
    remaining: int
    next_since: datetime | None = None
