"""The audit log."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Via = Literal["api", "console", "portal", "command"]


class AuditEntry(Struct):
    """One change, reading of a secret or export: who, what and when."""

    id: int
    created_at: datetime
    action: str
    via: Via
    key: str | None
    key_id: str | None
    actor: str | None
    account: str | None
    environment: str | None
    target: str | None
    details: dict[str, Any]
