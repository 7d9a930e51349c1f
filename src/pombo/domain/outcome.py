"""What came of one attempt, before any policy has judged it."""

import msgspec

from pombo.models import AttemptError


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """When `error` is set it decides, even if a status was read before things went wrong."""

    status_code: int | None = None
    error: AttemptError | None = None
    duration_us: int = 0
    excerpt: bytes = b""
    retry_after: str | None = None
    cause: str | None = None  # In the stored form that `domain/causes.py` describes.
    sent: bool = True  # False if no byte of the request can have reached the receiver.
