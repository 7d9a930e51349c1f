"""Holds, which stop sending for the whole service or for one account."""

from datetime import datetime

from msgspec import Struct

from pombo.models.common import Input, Label


class NewHold(Input):
    reason: Label | None = None


class Hold(Struct):
    """Whether sending is on hold, and what is waiting."""

    account: str | None
    held: bool
    since: datetime | None
    reason: str | None
    backlog: int
    first_expiry_at: datetime | None
