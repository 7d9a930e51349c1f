"""The shapes of the HTTP API, shared by the server, its OpenAPI document and the client."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

MAX_DATA_BYTES = 1024 * 1024
MAX_BATCH_BYTES = 10 * 1024 * 1024
MAX_BATCH_EVENTS = 1000
MAX_PAGE = 500
MAX_REMAINING = 10_000  # Where a recover stops counting, unless it is a dry run.
MASK = "***"
NOTICES_ACCOUNT = "pombo:notices"

Envelope = Literal["data", "payload", "none"]
EndpointState = Literal["awaiting_test", "active", "paused", "disabled"]
StateReason = Literal["manual", "rejected", "unsafe_address", "failing"]
DeliveryState = Literal["pending", "sending", "delivered", "failed", "cancelled"]
Action = Literal["retry", "fail", "pause", "disable"]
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
]
Scope = Literal["admin", "publish", "read"]
Locale = Literal["en", "pt-BR"]


def _text(pattern: str, max_length: int) -> Meta:
    # Python's `$` also matches before a final line break, which the lookahead rules out.
    return Meta(pattern=f"^{pattern}$(?!\\n)", max_length=max_length)


ACCOUNT_CHARACTER = "[A-Za-z0-9._:@+|-]"
TYPE_CHARACTER = "[A-Za-z0-9._:/-]"
MAX_NAME = 200

AccountId = Annotated[str, _text(f"{ACCOUNT_CHARACTER}+", MAX_NAME)]
TypeName = Annotated[str, _text(f"{TYPE_CHARACTER}+", MAX_NAME)]
TypePattern = Annotated[str, _text(rf"({TYPE_CHARACTER}+\*?|\*)", MAX_NAME + 1)]
Label = Annotated[str, _text(r"[^\x00-\x1f\x7f]+", 255)]
Description = Annotated[str, _text(r"[^\x00]*", 1000)]
Time = Annotated[datetime, Meta(tz=True)]
Scalar = Annotated[str, Meta(max_length=1000)] | int | float | bool | None
EventTypes = Annotated[list[TypePattern], Meta(min_length=1, max_length=500)]
Filter = Annotated[
    dict[Label, Annotated[list[Scalar], Meta(min_length=1, max_length=100)]], Meta(max_length=20)
]

T = TypeVar("T")
Duration = TypeVar("Duration")
Limit = TypeVar("Limit")


class Input(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class AccountChange(Input):
    name: Label | UnsetType | None = UNSET
    policy: Label | UnsetType = UNSET
    envelope: Envelope | UnsetType = UNSET


class ExtraSignature(Input):
    """A signature in a scheme declared in the configuration, sent beside the standard one."""

    scheme: Label
    key: Annotated[str, Meta(min_length=1, max_length=1000)]


class NewEndpoint(Input):
    url: str
    event_types: EventTypes | None = None
    filter: Filter | None = None
    environment: Label | None = None
    description: Description = ""
    headers: dict[str, str] = {}
    secret: str | None = None
    verified: bool = False
    challenge: bool = True
    ordered: bool = False
    external_id: Label | None = None
    signature: ExtraSignature | None = None
    state: EndpointState | None = None


class EndpointChange(Input):
    """Omitted fields keep their value, and so does a masked value sent back as it was shown."""

    url: str | UnsetType = UNSET
    event_types: EventTypes | UnsetType | None = UNSET
    filter: Filter | UnsetType | None = UNSET
    description: Description | UnsetType = UNSET
    headers: dict[str, str] | UnsetType = UNSET
    challenge: bool | UnsetType = UNSET
    ordered: bool | UnsetType = UNSET
    signature: ExtraSignature | UnsetType | None = UNSET


class Rotation(Input):
    secret: str | None = None
    grace: Annotated[str, Meta(max_length=30)] = "24h"


class Recovery(Input):
    since: Time
    until: Time | None = None
    reasons: Annotated[list[Reason], Meta(max_length=20)] | None = None
    include_changed: bool = False
    dry_run: bool = False


class NewEvent(Input):
    type: TypeName
    data: Raw
    environment: Label | None = None
    occurred_at: Time | None = None
    idempotency_key: Label | None = None


class BatchEvent(NewEvent, kw_only=True):
    account: AccountId


class Batch(Input):
    events: Annotated[list[BatchEvent], Meta(max_length=MAX_BATCH_EVENTS)]


class NewPortalLink(Input):
    locale: Locale | None = None
    environment: Label | None = None
    read_only: bool = False


class NewKey(Input):
    name: Label
    scope: Scope


def _null() -> Raw:
    return Raw(b"null")  # As a plain default, msgspec could not put it in the OpenAPI document.


class EventTypeChange(Input):
    description: Description = ""
    example: Raw = field(default_factory=_null)
    schema: Raw = field(default_factory=_null)
    enforce: bool = False


class Problem(Struct):
    """An RFC 9457 problem. `code` is stable; `detail` is for people."""

    title: str
    status: int
    code: str
    detail: str


class Page(Struct, Generic[T]):
    data: list[T]
    next_cursor: str | None


class Usage(Struct):
    backlog: int
    attempts_today: int


class Account(Struct):
    id: str
    name: str | None
    policy: str
    envelope: Envelope
    usage: Usage
    created_at: datetime


class Endpoint(Struct):
    id: str
    account: str
    url: str
    environment: str
    description: str
    event_types: list[str] | None
    filter: dict[str, list[Scalar]] | None
    headers: dict[str, str]
    state: EndpointState
    state_reason: StateReason | None
    state_since: datetime
    failing: bool
    backlog: int
    challenge: bool
    ordered: bool
    external_id: str | None
    signature_scheme: str | None
    created_at: datetime


class CreatedEndpoint(Endpoint):
    secret: str


class Secret(Struct):
    secret: str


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


class DeliveryDetail(Delivery):
    attempts: list[Attempt]


class RecentAttempt(Struct):
    account: str
    recorded_at: datetime
    delivery: Delivery
    attempt: Attempt


class Event(Struct):
    id: str
    type: str
    environment: str
    occurred_at: datetime
    created_at: datetime
    idempotency_key: str | None


class Published(Event):
    deliveries: list[Delivery]


class EventDetail(Published):
    body: str | None


class Refused(Struct):
    error: Problem


# msgspec has no untagged unions of structs, so this one is spelled out for the document.
_EITHER = [{"$ref": f"#/components/schemas/{name}"} for name in ("Published", "Refused")]


class BatchResults(Struct):
    """One result for each event, in the order they were given: `Published` or `Refused`."""

    results: list[Annotated[Any, Meta(extra_json_schema={"anyOf": _EITHER})]]


class Recovered(Struct):
    queued: int
    remaining: int
    next_since: datetime | None = None


class PortalLink(Struct):
    url: str
    expires_at: datetime


class Key(Struct):
    id: str
    name: str
    scope: Scope
    created_at: datetime


class CreatedKey(Key):
    key: str


class EventType(Struct):
    name: str
    description: str
    example: Raw
    schema: Raw
    enforce: bool


class OutboxReject(Struct):
    """An outbox row that could not be published, and why."""

    id: int
    account: str
    type: str
    data: str | None
    code: str
    detail: str
    rejected_at: datetime


class PolicyFields(Struct, Generic[Duration, Limit]):
    """The fields of a policy. The API and the rules each choose how to hold times and limits."""

    name: str
    schedule: list[Duration]
    schedule_from: Literal["first_attempt", "previous_attempt"]
    window: Duration
    jitter: Annotated[float, Meta(ge=0, le=1)]
    timeout: Duration
    max_response_bytes: Annotated[int, Meta(ge=0)]
    oversized_response: Literal["retry", "ignore"]
    on_unsafe_address: Literal["pause", "retry"]
    on_edit: Literal["keep", "cancel"]
    disable_after: Duration | None
    catch_up: bool
    challenge: bool
    envelope: Envelope
    endpoint_concurrency: Limit
    account_concurrency: Limit
    daily_attempts: Limit
    max_backlog: Limit
    max_endpoints: Limit
    resends_per_minute: Limit
    responses: dict[str, Action]


class Policy(PolicyFields[str, int | None]):
    """A policy's rules, with durations as text such as "30m", and null for no limit."""
