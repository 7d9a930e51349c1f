"""What carries over from one turn's budget to the next: its size, and who is waiting for it."""

from collections.abc import Mapping

import structlog

from pombo.engine.turn.budget import Budget

# A turn that ran for this long did too much for its machine. PostgreSQL's watchdog ends it at 4 s.
OVERRUN_S = 1.0
_QUICK_S = 0.1
# Less work than this explains no delay, so a smaller turn would be no quicker.
_LITTLE_WORK = 32
_SHRINK = 4
_GROW = 1.05
_SMALLEST = 1 / 256

log = structlog.get_logger()


class Pace:
    def __init__(self) -> None:
        self.scale = 1.0
        # The accounts whose ledgers did not fit into a turn, oldest first, with those sizes.
        # Turns skip each until it reaches the front, so that they do not crowd out small ones.
        self.queued: dict[str, int] = {}
        self._outbox_first = False

    def budget(self) -> Budget:
        # Requests and the outbox take turns to go first, so that neither can starve the other.
        self._outbox_first = not self._outbox_first
        return Budget(self.scale, self._outbox_first)

    def queue(self, ledger_sizes: Mapping[str, int]) -> None:
        self.queued.update(ledger_sizes)

    def call(self) -> list[str]:
        """Take from the front of the queue the accounts that the next turn has room for."""
        called: list[str] = []
        if self.queued:
            allowance = Budget(self.scale).ledger_bytes
            for account_id, size in self.queued.items():
                if not allowance.take(account_id, size):
                    break
                called.append(account_id)
            for account_id in called:
                del self.queued[account_id]
        return called

    def recover(self, seconds: float) -> None:
        if self.scale < 1 and seconds < _QUICK_S:
            self.scale = min(1, self.scale * _GROW)
            if self.scale == 1:
                log.info("turns are at full size again")

    def shrink(self, seconds: float, work: Mapping[str, int]) -> bool:
        """Make the next turns smaller. False if they are as small as they can be."""
        if self.scale <= _SMALLEST:
            return False
        self.scale = max(_SMALLEST, self.scale / _SHRINK)
        log.warning(
            "turn overran; the next are smaller",
            seconds=round(seconds, 1),
            work=sum(work.values()),
            busiest_account=max(work, key=work.__getitem__),
        )
        return True


def is_much(work: Mapping[str, int]) -> bool:
    return sum(work.values()) > _LITTLE_WORK
