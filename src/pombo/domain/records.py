"""What is stored. A record's fields are its table's columns, in order.

Each account has a clock that *ticks*: it gives the time, but never the same microsecond twice.
An event's or a delivery's `created_at` is a tick, so it is also its place in the account's order,
its cursor in a list, and its version: a delivery made before `Endpoint.changed_at` belongs to an
earlier configuration.
"""

from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from pombo.domain.matching import Filter, TypePatterns
from pombo.domain.times import NEVER
from pombo.models import (
    AttemptError,
    DeliveryState,
    EndpointState,
    Envelope,
    ExtraSignature,
    Reason,
    Scalar,
    StateReason,
    Trigger,
)

# Tests queue in a generation of their own, which no cut ends.
TEST_GENERATION = 0

# Why an attempt is made ahead of its delivery's schedule. `catch_up.py` explains both.
ExtraKind = Literal["probe", "catch_up"]


class Lease(Struct, array_like=True, gc=False):
    """An attempt in flight. Its result counts only while this lease is still there."""

    number: int
    started_at: int
    until: int
    test: bool
    event_deleted: bool = False
    extra: ExtraKind | None = None
    url_changed: bool = False  # It is on its way to a URL that the endpoint no longer has.
    unwanted: bool = False  # Its event no longer matches the endpoint's types and filter.


class Cut(Struct, array_like=True, gc=False):
    """Ends every pending delivery of a generation at once; the rows are rewritten later."""

    generation: int
    at: int
    reason: Reason


class CatchUp(Struct, omit_defaults=True, gc=False):
    """How far an endpoint's probes and catch-up have got. A place is a `created_at`."""

    probes: int = 0  # In the present run of failures.
    probe_at: int = 0  # When the next probe is due.
    probed_until: int = 0  # The place of the last probe.
    gone_round: bool = False  # The search for the next probe has gone back to the oldest.
    refusing: bool = False  # The last failure showed that the receiver took nothing.

    wanted: bool = False  # A catch-up is to begin at `begins_at`.
    begins_at: int = 0
    began_at: int = 0
    allowance: int = 0  # The failures that it takes to stop the catch-up. Zero if none is running.
    width: int = 0  # How many of its attempts may be in flight.
    sent_until: int = 0  # The place that it has reached.
    stopped: bool = False  # Failures stopped the last one before it reached the end.
    resumed: bool = False  # It began in the middle of the queue, where the last one stopped.
    url_changed_at: int = 0


class Lane(Struct, omit_defaults=True):
    """The counters of one endpoint's queue. `due_at` and `expires_at` are lower bounds."""

    generation: int = 1
    pending: int = 0
    due_at: int = NEVER
    expires_at: int = NEVER
    held_until: int = 0
    served_at: int = 0
    leases: dict[int, Lease] = {}  # By the delivery's `created_at`.
    cuts: list[Cut] = []
    tests: list[int] = []  # The deadlines of the tests that wait for a slot.
    failures: int = 0  # In a row.
    quick: bool | None = None  # Of the last attempt.
    hour: int = 0  # The hour being counted; earlier ones are `Hour` rows.
    succeeded: int = 0
    failed: int = 0
    notice_owed: bool = False
    # When it began to fail daily, and the day of its last failure, counted from then.
    failing_days: tuple[int, int] | None = None
    catch_up: CatchUp | None = None
    # After an edit, the deliveries created after this have yet to be matched against the new
    # types and filter. Nothing is sent until they have been.
    matched_until: int | None = None

    @property
    def backlog(self) -> int:
        total = self.pending
        for lease in self.leases.values():
            total += not lease.test
        return total

    @property
    def last_cut_at(self) -> int:
        """Every pending delivery of the present generation was created after this."""
        return self.cuts[-1].at if self.cuts else 0


class Ledger(Struct, omit_defaults=True):
    """All that an account's turns count, kept as one value on its row: one read, one write."""

    clock: int = 0
    day: int = 0
    attempts: int = 0  # On `day`.
    lanes: dict[str, Lane] = {}
    recent: dict[str, list[int]] = {}  # When each rate-limited thing stops counting.

    @property
    def backlog(self) -> int:
        total = 0
        for lane in self.lanes.values():
            total += lane.backlog
        return total


class Account(Struct):
    key: int  # An id can be used again after its account is deleted; a key cannot.
    id: str
    name: str | None
    policy: str
    envelope: Envelope
    created_at: int
    revision: int = 0  # Drawn afresh whenever one of its endpoints changes.
    wake_at: int | None = None  # No later than its next piece of work.
    due_at: int | None = None  # When its oldest sendable delivery fell, or falls, due.
    ledger: Ledger = field(default_factory=Ledger)


class Credentials(Struct, frozen=True, omit_defaults=True):
    """The part of an endpoint that is encrypted at rest."""

    url: str
    secret: str
    headers: dict[str, str] = {}
    earlier_secrets: list[tuple[str, int]] = []  # Newest first, each with the end of its grace.
    signature: ExtraSignature | None = None

    def live_secrets(self, now: int) -> list[str]:
        return [self.secret, *[secret for secret, until in self.earlier_secrets if until > now]]


class Endpoint(Struct, frozen=True, dict=True):
    """Frozen, because nodes cache endpoints and a transaction that changes one may roll back."""

    id: str
    account: int
    environment: str
    origin: str
    description: str
    external_id: str | None
    challenge: bool
    ordered: bool
    state: EndpointState
    state_reason: StateReason | None
    state_since: int
    tested: bool  # A test has passed in this state and configuration.
    broken: bool  # Its last ten attempts all failed.
    created_at: int
    changed_at: int
    event_types: list[str] | None
    filter: dict[str, list[Scalar]] | None
    credentials: Credentials

    @property
    def failing(self) -> bool:
        return self.broken or self.state == "paused"

    @cached_property
    def type_patterns(self) -> TypePatterns:
        return TypePatterns(self.event_types or ["*"])

    @cached_property
    def data_filter(self) -> Filter:
        return Filter(self.filter or {})


class Event(Struct, gc=False):
    id: str
    account: int
    type: str
    environment: str
    envelope: Envelope
    occurred_at: int
    created_at: int
    idempotency_key: str | None
    digest: bytes | None


class Delivery(Struct, gc=False):
    event_id: str
    ordinal: int  # `created_at` less `published_at`: small, and unique within the event.
    endpoint_id: str
    event_type: str
    trigger: Trigger
    size: int
    generation: int
    published_at: int
    created_at: int
    state: DeliveryState
    reason: Reason | None
    due_at: int
    deadline: int
    first_attempt_at: int | None = None
    attempt_count: int = 0
    slots_used: int = 0
    interruptions: int = 0
    failed_at: int = 0  # When its latest failed attempt was recorded.
    not_before: int = 0  # What that attempt's `Retry-After` asked for.
    extra_sends: int = 0  # Its failed extra attempts that the receiver may have processed.

    @property
    def id(self) -> str:
        return f"dlv_{self.event_id[4:]}{self.ordinal:x}"


class Attempt(Struct, gc=False):
    event_id: str
    ordinal: int
    number: int
    account: int
    recorded_at: int
    started_at: int
    duration_us: int
    status_code: int | None
    error: AttemptError | None
    excerpt: bytes | None
    cause: str | None = None
    # Set for an extra attempt. Of a delivery's `not_taken` ones, only the latest is kept.
    extra: Literal["not_taken", "maybe_taken"] | None = None

    @property
    def ended_at(self) -> int:
        return self.started_at + self.duration_us

    @property
    def succeeded(self) -> bool:
        return self.error is None and 200 <= (self.status_code or 0) < 300


class Hour(Struct, gc=False):
    """How many of an endpoint's attempts succeeded and failed in the hour from `starts_at`."""

    endpoint_id: str
    starts_at: int
    succeeded: int
    failed: int


class LogEntry(Struct, gc=False):
    """One change to an endpoint.

    `kind` is the state it entered (`detail` is the reason), `created` or `url_changed` (`detail`
    is the origin), `subscription_changed`, `secret_revealed` or `secret_rotated`.
    """

    endpoint_id: str
    created_at: int
    kind: str
    detail: str | None
