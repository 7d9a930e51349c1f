"""What came of one attempt, in the terms that the rules use for every kind of endpoint.

A webhook reports the status that it got. Any other kind reads its service's answer itself, and
reports no error if the event was delivered, or else one of the errors in `_LIKE_STATUS`. This
module is the only place between the senders and the rules that knows what a status means.
"""

from datetime import UTC
from email.utils import parsedate_to_datetime

import msgspec

from pombo.domain.policy import Action, Policy
from pombo.domain.times import SECOND, from_datetime
from pombo.models import AttemptError

# A policy's `responses` treats each of these errors as it treats this answer to a webhook.
_LIKE_STATUS = {"try_again": 503, "refused": 400, "credentials_wrong": 401, "gone": 410}
_NOT_TAKEN = frozenset({401, 403, 404, 503, "refused", "credentials_wrong", "gone"})


class Outcome(msgspec.Struct, frozen=True, gc=False):
    """If `error` is set the attempt failed, even if a status code was read before the error."""

    status_code: int | None = None
    error: AttemptError | None = None
    duration_us: int = 0
    excerpt: bytes = b""
    retry_after: str | None = None
    cause: str | None = None  # In the stored form that `domain/causes.py` describes.
    sent: bool = True  # False if no byte of the request can have reached the receiver.

    @property
    def answered(self) -> bool:
        """Whether the receiver gave a whole answer, good or bad."""
        return self.error is None or self.error in _LIKE_STATUS

    @property
    def maybe_taken(self) -> bool:
        """Whether the receiver may have processed the event, so that sending again repeats it."""
        return self.sent and _NOT_TAKEN.isdisjoint((self.status_code, self.error))

    @property
    def slows_endpoint(self) -> bool:
        """Whether `retry_at` is meant for all of the endpoint's deliveries."""
        return self.status_code == 429

    def retry_at(self, now: int) -> int | None:
        """The time before which the receiver asked not to be tried again, if it is in future."""
        return read_retry_after(self.retry_after, now)

    def action(self, policy: Policy) -> Action:
        """What the policy calls for after this attempt, which has failed."""
        if self.error == "unsafe_address":
            return policy.on_unsafe_address
        status = _LIKE_STATUS.get(self.error) if self.error else self.status_code
        return policy.action(status) if status else "retry"


def read_retry_after(header: str | None, now: int) -> int | None:
    """The time a `Retry-After` header asks for, if it is valid and in the future."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        # Twelve digits are already past any deadline.
        time = now + int(text.lstrip("0")[:12] or "0") * SECOND
    else:
        try:
            date = parsedate_to_datetime(text)
            time = from_datetime(date.replace(tzinfo=date.tzinfo or UTC))
        except (ValueError, OverflowError):
            return None
    return time if time > now else None
