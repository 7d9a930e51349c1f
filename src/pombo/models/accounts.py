"""Accounts, their policies and their portal links."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType

from pombo.models.common import Envelope, Input, Label, Metadata, Rate

Action = Literal["retry", "fail", "pause", "disable"]
Locale = Literal["en", "pt-BR"]
Duration = TypeVar("Duration")
Limit = TypeVar("Limit")


class AccountChange(Input):
    name: Label | UnsetType | None = UNSET
    policy: Label | UnsetType = UNSET
    envelope: Envelope | UnsetType = UNSET
    metadata: Metadata | UnsetType = UNSET
    rate_per_second: Rate | UnsetType | None = UNSET
    svix_headers: bool | UnsetType = UNSET


class NewPortalLink(Input):
    locale: Locale | None = None
    environment: Label | None = None
    read_only: bool = False
    expires_in: Annotated[str, Meta(max_length=30)] = "15m"
    actor: Label | None = None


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
    metadata: Metadata = {}
    rate_per_second: int | None = None
    svix_headers: bool = False
    held: bool = False


class PortalLink(Struct):
    url: str
    expires_at: datetime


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
