"""What belongs to no one account: API keys, the catalogue and the outbox."""

from datetime import datetime
from typing import Literal

from msgspec import Raw, Struct, field

from pombo.models.common import Description, Input, Label

Scope = Literal["admin", "publish", "read"]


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
