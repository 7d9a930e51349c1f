"""Endpoints and their secrets."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from pombo.models.common import (
    MAX_CHANNELS,
    Channel,
    Description,
    Input,
    Label,
    Metadata,
    Rate,
    TypePattern,
)
from pombo.models.kinds import Blocks, EndpointKind

EndpointState = Literal["awaiting_test", "active", "paused", "disabled"]
StateReason = Literal["manual", "rejected", "unsafe_address", "failing"]
KeyType = Literal["hmac", "ed25519"]
Scalar = Annotated[str, Meta(max_length=1000)] | int | float | bool | None
EventTypes = Annotated[list[TypePattern], Meta(min_length=1, max_length=500)]
Channels = Annotated[list[Channel], Meta(min_length=1, max_length=MAX_CHANNELS)]
Filter = Annotated[
    dict[Label, Annotated[list[Scalar], Meta(min_length=1, max_length=100)]], Meta(max_length=20)
]


class ExtraSignature(Input):
    """A signature in a scheme declared in the configuration, sent beside the standard one."""

    scheme: Label
    key: Annotated[str, Meta(min_length=1, max_length=1000)]


class NewEndpoint(Blocks, Input):
    url: str = ""  # Every kind but `pull` needs one.
    event_types: EventTypes | None = None
    filter: Filter | None = None
    environment: Label | None = None
    description: Description = ""
    headers: dict[str, str] = {}
    secret: str | None = None
    verified: bool = False
    challenge: bool = True
    ordered: bool | None = None  # By default, only a FIFO queue's endpoint is ordered.
    external_id: Label | None = None
    signature: ExtraSignature | None = None
    state: EndpointState | None = None
    channels: Channels | None = None
    metadata: Metadata = {}
    rate_per_second: Rate | None = None
    key_type: KeyType | None = None
    kind: EndpointKind = "webhook"


class EndpointChange(Blocks, Input):
    """Omitted fields keep their value, and so does a masked value sent back as it was shown."""

    url: str | UnsetType = UNSET
    event_types: EventTypes | UnsetType | None = UNSET
    filter: Filter | UnsetType | None = UNSET
    description: Description | UnsetType = UNSET
    headers: dict[str, str] | UnsetType = UNSET
    challenge: bool | UnsetType = UNSET
    ordered: bool | UnsetType = UNSET
    signature: ExtraSignature | UnsetType | None = UNSET
    external_id: Label | UnsetType | None = UNSET
    channels: Channels | UnsetType | None = UNSET
    metadata: Metadata | UnsetType = UNSET
    rate_per_second: Rate | UnsetType | None = UNSET


class Rotation(Input):
    secret: str | None = None
    grace: Annotated[str, Meta(max_length=30)] = "24h"
    key_type: KeyType | None = None


class Endpoint(Blocks):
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
    channels: list[str] | None = None
    metadata: Metadata = {}
    rate_per_second: int | None = None
    key_type: KeyType = "hmac"
    kind: EndpointKind = "webhook"
    tls_expires_at: datetime | None = None


class CreatedEndpoint(Endpoint, kw_only=True):
    secret: str


class Secret(Struct):
    secret: str
