"""The audit log."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Via = Literal["api", "console", "portal", "command"]
AuditAction = Literal[
    "account.changed",
    "account.created",
    "account.deleted",
    "account.repaired",
    "attempt.response_erased",
    "database.backed_up",
    "database.copied",
    "delivery.resent",
    "endpoint.activated",
    "endpoint.changed",
    "endpoint.created",
    "endpoint.disabled",
    "endpoint.headers_read",
    "endpoint.paused",
    "endpoint.recovered",
    "endpoint.removed",
    "endpoint.tested",
    "event.erased",
    "event_type.deleted",
    "event_type.saved",
    "events.exported",
    "hold.lifted",
    "hold.placed",
    "key.created",
    "key.revoked",
    "outbox_reject.discarded",
    "outbox_reject.retried",
    "portal_link.created",
    "portal_sessions.revoked",
    "secret.revealed",
    "secret.rotated",
    "secret_key.changed",
    "session.ended",
    "session.started",
    "token.created",
    "token.revoked",
]


class AuditEntry(Struct):
    """One change, reading of a secret or export: who, what and when."""

    id: int
    created_at: datetime
    action: str  # An AuditAction. As plain text, so that a client can read a newer server's.
    via: Via
    key: str | None
    key_id: str | None
    actor: str | None
    account: str | None
    environment: str | None
    target: str | None
    details: dict[str, Any]
