"""How many attempts one process keeps in flight, and for whom it keeps some room."""

from pombo.rules.records import Lane
from pombo.rules.times import SECOND

QUICK = 2 * SECOND
_OPEN_TO_SLOW = 0.75  # The rest is kept for quick endpoints, or hanging ones would take it all.


class Room:
    def __init__(self, max_attempts: int, max_bytes: int) -> None:
        self.max_attempts = max_attempts
        self.max_bytes = max_bytes
        self.attempts = 0
        self.bytes = 0

    @property
    def free(self) -> int:
        return max(0, self.max_attempts - self.attempts) if self.bytes < self.max_bytes else 0

    def admits(self, lane: Lane, now: int) -> bool:
        if (
            self.attempts < self.max_attempts * _OPEN_TO_SLOW
            and self.bytes < self.max_bytes * _OPEN_TO_SLOW
        ):
            return True
        return self.free > 0 and _is_quick(lane, now)

    def take(self, size: int) -> None:
        self.attempts += 1
        self.bytes += size

    def release(self, size: int) -> None:
        self.attempts -= 1
        self.bytes -= size


def _is_quick(lane: Lane, now: int) -> bool:
    if lane.quick is None:
        return not lane.leases  # A new endpoint gets one attempt to show it.
    return lane.quick and all(now - lease.started_at < QUICK for lease in lane.leases.values())
