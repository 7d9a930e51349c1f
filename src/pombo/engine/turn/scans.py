"""When the next turn must scan for work that is not in the inbox: due accounts and the outbox.

A node knows the times that its own transactions have set. On a shared database it also polls for
what other nodes and applications have left. Polling needs no NOTIFY, which takes a cluster-wide
lock and is lost behind PgBouncer. A poll is one statement, beside the turns, so it delays none.
"""

import asyncio
import time
from collections.abc import Callable

from pombo.domain.times import MILLISECOND, NEVER, SECOND
from pombo.engine.turn.turn import Turn
from pombo.engine.unit_of_work import UnitOfWork
from pombo.store import Store, Unavailable
from pombo.store.turn import turns

POLL = 40 * MILLISECOND
_QUIET_POLL = 80 * MILLISECOND
_QUIET_AFTER = 5 * SECOND  # Of polls that found nothing new.
# A scan is made this often in any case. It notices a clock that was set, or an upgraded database.
_LONGEST_GAP_SHARED = 5 * SECOND
_LONGEST_GAP = SECOND


class Scans:
    def __init__(self, store: Store, wakeup: asyncio.Event) -> None:
        # The last scan left outbox rows because other turns had their accounts. A busy account is
        # always in some turn, so the next scan begins only when no other turn is running.
        self.must_run_alone = False
        self._store = store
        self._wakeup = wakeup
        self._due_at = 0
        self._clock_offset = 0  # The database's clock less the monotonic one.

    def now(self) -> int:
        """The database's time, as far as this node can tell without asking."""
        return self._clock_offset + time.monotonic_ns() // 1000

    def time_left(self) -> int:
        return self._due_at - self.now()

    def plan(self, at: int = 0) -> None:
        """Have a scan made no later than this; by default, as soon as the loop next looks."""
        self._due_at = min(self._due_at, at)

    def _plan_and_wake(self, at: int = 0) -> None:
        if at < self._due_at:
            self._due_at = at
            self._wakeup.set()

    def begin(self) -> None:
        self._due_at, self.must_run_alone = NEVER, False

    def note_commit(self, unit: UnitOfWork) -> None:
        at = unit.tx.now if unit.changes.notices else NEVER
        for locked in unit.locked_accounts.values():
            if locked.account.wake_at is not None and locked.account.wake_at < at:
                at = locked.account.wake_at
        self._plan_and_wake(at)

    def note_turn(self, turn: Turn, unit: UnitOfWork) -> None:
        tx = unit.tx
        self._clock_offset = tx.now - int(tx.monotonic_s * SECOND)
        if turn.scan_due:
            self.must_run_alone = turn.outbox_was_busy
            gap = _LONGEST_GAP_SHARED if self._store.shared else _LONGEST_GAP
            gap = 0 if turn.drained or turn.outbox_was_busy else gap
            self.plan(min(tx.now + gap, turn.next_wake or NEVER))
        self.note_commit(unit)

    async def poll(self, but_not: Callable[[], list[str]], on_outage: Callable[[], None]) -> None:
        found_at = self.now()
        while True:
            is_quiet = self.now() - found_at > _QUIET_AFTER
            await asyncio.sleep((_QUIET_POLL if is_quiet else POLL) / SECOND)
            try:
                work = await turns.glance(self._store, but_not())
            except Exception as error:  # The turn meets the same trouble, and reports it.
                if isinstance(error, Unavailable):
                    on_outage()
                self._plan_and_wake()
                continue
            at = 0 if work.in_outbox else work.wake_at or NEVER
            if at <= self.now() < self._due_at:
                found_at = self.now()
            self._plan_and_wake(at)
