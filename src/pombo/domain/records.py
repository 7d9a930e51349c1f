"""What is stored. A record's fields are named after its table's columns.

Each account has a clock that gives the time, but never the same microsecond twice. A reading of
that clock is called a *tick*. An event's or a delivery's `created_at` is a tick, so it is unique
within the account, and also serves as the sort order and as the cursor in a list. A delivery made
before `Endpoint.changed_at` belongs to an earlier configuration of its endpoint.
"""

from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from pombo.domain.matching import Filter, TypePatterns
from pombo.domain.times import MINUTE, NEVER, SECOND
from pombo.models import (
    AttemptError,
    Blocks,
    DeliveryState,
    EndpointKind,
    EndpointState,
    Envelope,
    ExtraSignature,
    Reason,
    Scalar,
    StateReason,
    Trigger,
    Via,
    is_success,
)

# Test deliveries have a generation of their own, so that a `Cut` never cancels them.
TEST_GENERATION = 0

# A first attempt is prompt if it starts within this long of its delivery being made.
PROMPT = 10 * SECOND
TAG_SEPARATOR = "\n"  # No tag holds a control character.
_CONSUMER_AWAY_AFTER = MINUTE

# Why an attempt is made ahead of its delivery's schedule. `rules/catch_up.py` explains both.
ExtraKind = Literal["probe", "catch_up"]


class Lease(Struct, array_like=True, gc=False):
    """An attempt in flight. Its result is recorded only if the lease is still in its lane."""

    number: int
    started_at: int
    until: int
    test: bool
    event_deleted: bool = False
    extra: ExtraKind | None = None
    url_changed: bool = False  # It is on its way to a URL that the endpoint no longer has.
    unwanted: bool = False  # Its event no longer matches the endpoint's types and filter.


class Cut(Struct, array_like=True, gc=False):
    """Ends all of an endpoint's pending deliveries of one generation, without touching their rows.

    They read as ended from `at` on. Later turns update the rows, a batch at a time.
    """

    generation: int
    at: int
    reason: Reason


class CatchUp(Struct, omit_defaults=True, gc=False):
    """The progress of an endpoint's probes and of its catch-up through the queue."""

    probes: int = 0  # How many were sent since the endpoint began to fail.
    probe_at: int = 0  # When the next probe is due.
    probed_until: int = 0  # The `created_at` of the delivery that was last sent as a probe.
    gone_round: bool = False  # The search for the next probe has restarted from the oldest.
    refusing: bool = False  # The last failure showed that the receiver processed nothing.

    wanted: bool = False  # A catch-up is to begin at `begins_at`.
    begins_at: int = 0
    began_at: int = 0
    allowance: int = 0  # How many more failures will stop the catch-up. Zero if none is running.
    width: int = 0  # How many of its attempts may be in flight.
    sent_until: int = 0  # The `created_at` of the last delivery that it sent.
    stopped: bool = False  # Failures stopped the last one before it reached the end.
    resumed: bool = False  # It began in the middle of the queue, where the last one stopped.
    url_changed_at: int = 0


class Lane(Struct, omit_defaults=True):
    """The counters of one endpoint's queue.

    No pending delivery is due before `due_at`, or expires before `expires_at`. Either may be
    earlier than the true time, which only costs a needless read of the queue.
    """

    generation: int = 1
    pending: int = 0
    due_at: int = NEVER
    expires_at: int = NEVER
    held_until: int = 0  # A 429's `Retry-After` delays the whole queue until this time.
    served_at: int = 0
    leases: dict[int, Lease] = {}  # The key is the delivery's `created_at`.
    cuts: list[Cut] = []
    tests: list[int] = []  # The deadlines of the tests that wait for a slot.
    failures: int = 0  # How many attempts in a row have failed.
    quick: bool | None = None  # Whether the last attempt ended quickly. None before the first.
    hour: int = 0  # The hour being counted; earlier ones are `Hour` rows.
    succeeded: int = 0
    failed: int = 0
    notice_owed: bool = False
    # For an endpoint that has failed every day: when that began, and how many days after that
    # its latest failure was.
    failing_days: tuple[int, int] | None = None
    catch_up: CatchUp | None = None
    # After an edit, the deliveries created after this have yet to be matched against the new
    # types and filter. Nothing is sent until they have been.
    matched_until: int | None = None
    paced_until: int = 0  # The endpoint's `rate_per_second` allows no attempt before this.
    # Only for a pull endpoint: how many leases each of its batches has, by their `started_at`,
    # and the time before which a fetch would find nothing.
    batches: dict[int, int] | None = None
    offers_at: int = NEVER
    tls_notice_at: int | None = None  # When to tell the platform that its certificate will expire.

    @property
    def slots_taken(self) -> int:
        return len(self.leases if self.batches is None else self.batches)

    def is_unattended(self, now: int) -> bool:
        """Whether a pull endpoint has had something to fetch for a while, and nobody has come."""
        return max(self.offers_at, self.served_at) < now - _CONSUMER_AWAY_AFTER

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
    """An account's counters. They are one JSON column, so a turn reads and writes a single row."""

    clock: int = 0
    day: int = 0
    attempts: int = 0  # How many attempts were started on `day`.
    lanes: dict[str, Lane] = {}
    block_left: int = 0  # rules/type_index.py explains these two.
    block_types: list[str] = []
    recent: dict[str, list[int]] = {}  # For each rate-limited action, when its recent uses expire.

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
    revision: int = 0  # A new random number whenever one of its endpoints changes.
    wake_at: int | None = None  # When a turn must next look at the account. It may be early.
    due_at: int | None = None  # The earliest due time of the deliveries that it can send.
    metadata: str | None = None  # As JSON. A turn does not read it, and so finds None here.
    rate_per_second: int | None = None  # For each endpoint that has no rate of its own.
    svix_headers: bool = False
    held_at: int | None = None  # None unless it has a hold of its own.
    hold_reason: str | None = None
    released_at: int = 0  # When its own latest hold was lifted.
    svix_id: str | None = None  # Set once Svix's API has made the account, or changed its uid.
    svix_uid: str | None = None
    updated_at: int | None = None  # When its settings last changed.
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def svix_names(self) -> tuple[str, str | None]:
        """Its id and its uid in Svix's API, where it answers to no other name."""
        return (self.svix_id, self.svix_uid) if self.svix_id else (self.id, self.id)


class PullToken(Struct, frozen=True):
    id: str
    name: str | None
    created_at: int
    digest: str  # SHA-256, in hex. The token has 256 random bits, so no slower hash is needed.


class Credentials(Blocks, frozen=True, omit_defaults=True):  # type: ignore[misc]
    """The part of an endpoint that is encrypted at rest."""

    url: str
    secret: str
    headers: dict[str, str] = {}
    # Newest first, each with the time it stops signing.
    earlier_secrets: list[tuple[str, int]] = []
    signature: ExtraSignature | None = None
    kind: EndpointKind = "webhook"
    tokens: list[PullToken] = []  # Newest first.

    @property
    def destination(self) -> tuple[str, list[object]]:
        """Everything that says where events go."""
        blocks = self.blocks().values()
        return self.url, [value for block in blocks for value in block.values(block.DESTINATION)]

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
    channels: list[str] | None = None
    metadata: dict[str, str] = {}
    rate_per_second: int | None = None
    svix_id: str | None = None  # The id that it had in Svix, if it was imported.
    updated_at: int | None = None  # When it was last edited.

    @property
    def failing(self) -> bool:
        return self.broken or self.state == "paused"

    @cached_property
    def is_pulled(self) -> bool:
        return self.credentials.kind == "pull"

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
    channels: str | None = None  # The names, joined by commas.
    tags: str | None = None  # Joined by `TAG_SEPARATOR`.
    type_indexed: bool = True  # See rules/type_index.py.
    external_id: str | None = None  # The `eventId` of Svix's API, unique in the account.

    @property
    def tag_names(self) -> list[str]:
        return self.tags.split(TAG_SEPARATOR) if self.tags else []

    @property
    def channel_names(self) -> list[str]:
        return self.channels.split(",") if self.channels else []


class Delivery(Struct, gc=False):
    event_id: str
    ordinal: int  # `created_at` minus `published_at`. It is small, and unique within the event.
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
    not_before: int = 0  # The time until which that attempt's `Retry-After` asked Pombo to wait.
    extra_sends: int = 0  # How many failed extra attempts the receiver may have processed.
    traceparent: str | None = None  # That of its event's publish. It never changes.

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
    # Set for a probe or a catch-up attempt, to say whether the receiver may have processed it.
    # Of a delivery's `not_taken` attempts, only the latest is kept.
    extra: Literal["not_taken", "maybe_taken"] | None = None
    # Left out for a prompt first attempt that succeeded. store/svix/history.py says why.
    endpoint_id: str | None = None

    @property
    def answer(self) -> str:
        """Its error, or else its status, as text."""
        return self.error or str(self.status_code or "")

    @property
    def ended_at(self) -> int:
        return self.started_at + self.duration_us

    @property
    def succeeded(self) -> bool:
        return is_success(self.error, self.status_code)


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
    via: Via | None = None  # None for a change that Pombo made by its own rules.
    actor: str | None = None
