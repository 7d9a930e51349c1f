"""What came of one attempt, before any policy has judged it."""

import msgspec

from pombo.models import AttemptError


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """If `error` is set the attempt failed, even if a status code was read before the error."""

    status_code: int | None = None
    error: AttemptError | None = None
    duration_us: int = 0
    excerpt: bytes = b""
    retry_after: str | None = None
    cause: str | None = None  # In the stored form that `domain/causes.py` describes.
    sent: bool = True  # False if no byte of the request can have reached the receiver.
