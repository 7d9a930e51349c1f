"""What a search finds: events, their stories, and the accounts that are losing them."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from pombo.models.deliveries import AttemptError, DeliveryDetail, Reason, WaitReason
from pombo.models.endpoints import EndpointState
from pombo.models.events import Event
from pombo.models.kinds import EndpointKind

Matched = Literal["id", "tag", "idempotency_key", "text"]
SkipReason = Literal[
    "added_later", "test", "environment", "type", "channel", "filter", "earlier_settings"
]
ExportFormat = Literal["jsonl", "csv"]
Period = Literal["hour", "day"]
RankedBy = Literal["endpoint", "account"]


class EventPage(Struct):
    """A page can be short, or empty, and still have a `next_cursor`."""

    data: list[Event]
    next_cursor: str | None
    searched_to: datetime | None = None
    matched: Matched | None = None


class FoundEvent(Event, kw_only=True):
    account: str


class EndpointStory(Struct):
    """What became of an event at one endpoint. A removed one has no kind or description."""

    endpoint_id: str
    url: str
    kind: EndpointKind | None
    description: str | None
    removed: bool
    changed_since: bool
    arrived: bool
    skipped: SkipReason | None
    deliveries: list[DeliveryDetail]


class EventStory(Event, kw_only=True):
    body: str | None
    endpoints: list[EndpointStory]


class Trouble(Struct):
    """An endpoint that has lost or stuck deliveries; or an account, with its worst endpoint."""

    account: str
    account_name: str | None
    endpoint_id: str
    url: str
    state: EndpointState | None
    endpoint_count: int
    lost: int
    stuck: int
    reason: Reason | None
    waiting_for: WaitReason | None
    status_code: int | None
    error: AttemptError | None
    began_at: datetime
    oldest_lost_at: datetime | None
