"""How many attempts, and bytes of bodies, one process may have in flight.

A quarter of both is reserved for endpoints that answer quickly. Without that, endpoints that hang
would come to hold all of it.
"""

from msgspec import Struct

from pombo.domain.records import Lane
from pombo.domain.times import SECOND

QUICK = 2 * SECOND
_OPEN_TO_SLOW = 0.75  # The share that any endpoint may use, however slowly it answers.
_BYTES_A_START = 16 * 1024  # Reading and signing this much costs about as much as an attempt.


class SendCapacity(Struct, gc=False):
    """A snapshot, in which the rules count the attempts that they choose. It reserves nothing."""

    max_attempts: int
    max_bytes: int
    attempts: int
    bytes: int
    ration: int  # How many more attempts this turn may start for the account.

    @property
    def free(self) -> int:
        if self.ration <= 0 or self.bytes >= self.max_bytes:
            return 0
        return max(0, self.max_attempts - self.attempts)

    def admits(self, lane: Lane, now: int) -> bool:
        if (
            self.ration > 0
            and self.attempts < self.max_attempts * _OPEN_TO_SLOW
            and self.bytes < self.max_bytes * _OPEN_TO_SLOW
        ):
            return True
        return self.free > 0 and _is_quick(lane, now)

    def take(self, size: int) -> None:
        self.attempts += 1
        self.bytes += size
        self.ration -= 1 + size // _BYTES_A_START


def _is_quick(lane: Lane, now: int) -> bool:
    if lane.quick is None:
        return not lane.leases  # A new endpoint counts as quick for its first attempt only.
    return lane.quick and all(now - lease.started_at < QUICK for lease in lane.leases.values())
