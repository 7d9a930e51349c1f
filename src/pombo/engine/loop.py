"""Running turns back to back while there is work, and what to do when one fails."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from pombo.engine.aftermath import Aftermath
from pombo.engine.desk import Desk, Desks
from pombo.engine.flights import Flights
from pombo.engine.inbox import Inbox, Inputs, unavailable
from pombo.engine.turn import Turn
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.rules.refusal import Refusal
from pombo.rules.times import MILLISECOND, NEVER, SECOND
from pombo.store import Unavailable, accounts

# How often a node looks for work that other nodes left. Polling needs no NOTIFY, which takes a
# cluster-wide lock and is lost behind PgBouncer.
_POLL = 40 * MILLISECOND
_LONGEST_SLEEP = SECOND  # In case the clock is set.
_OUTAGE_PAUSE_S = 0.2
_SKIP_PAUSE_S = 0.002
_SKIPS_BEFORE_WAITING = 3
_LONE_TURNS = 4
_FAULT_PAUSE = 10 * SECOND

log = structlog.get_logger()


class Loop:
    def __init__(self, desks: Desks, inbox: Inbox, flights: Flights) -> None:
        self.timers: list[Callable[[float], None]] = []  # Each is told every turn's seconds.
        self._desks = desks
        self._inbox = inbox
        self._flights = flights
        self._aftermath = Aftermath(flights)
        self._clock_offset = 0  # The database's clock less the monotonic one.
        self._look_at = 0
        self._outages = 0  # Turns in a row that found the database away.
        self._holding_leases = desks.store.shared
        self._skips: dict[str, int] = {}
        self.lone_turns: dict[str, asyncio.Task[None]] = {}
        self._busy = False

    @property
    def idle(self) -> bool:
        waiting = self._inbox or self._aftermath
        return not (self._busy or waiting or self.lone_turns or self._flights.tasks)

    @property
    def in_outage(self) -> bool:
        return self._outages > 1

    def note(self, desk: Desk) -> None:
        """Learn from a committed transaction when to look next."""
        look_at = desk.tx.now if desk.changes.notices else self._look_at
        for book in desk.books.values():
            if book.account.wake_at is not None and book.account.wake_at < look_at:
                look_at = book.account.wake_at
        if look_at < self._look_at:
            self._look_at = look_at
            self._inbox.stirred.set()

    async def run(self) -> None:
        stirred = self._inbox.stirred
        while True:
            stirred.clear()
            look = self._until_look() <= 0
            worked = bool(look or self._inbox or self._outages) and await self.step(look)
            if self._outages:
                await asyncio.sleep(_OUTAGE_PAUSE_S if self.in_outage else 0)
            elif self._inbox:
                await asyncio.sleep(0 if worked else _SKIP_PAUSE_S)
            elif (wait := self._until_look()) <= 0 and (worked or not look):
                await asyncio.sleep(0)
            else:  # If what is due is locked, or there is no room for it, that can take a while.
                pause = min(wait, _LONGEST_SLEEP) if wait > 0 else _POLL
                timer = asyncio.get_running_loop().call_later(pause / SECOND + 0.001, stirred.set)
                await stirred.wait()
                timer.cancel()

    def _until_look(self) -> int:
        if not self._flights.room.max_attempts:
            return NEVER
        return self._look_at - self._now()

    def _now(self) -> int:
        return self._clock_offset + time.monotonic_ns() // 1000

    async def step(self, look: bool) -> bool:
        """Run one turn, and say whether it found anything to do."""
        turn = Turn(self._desks, self._flights.room, self._inbox.take(self.lone_turns), look)
        if look:  # From here on it collects what other transactions note meanwhile.
            self._look_at = NEVER
        self._busy = True
        try:
            await self._run(turn)
        finally:
            self._busy = False
        self._carry(turn)
        return bool(turn.locked or turn.answers or turn.drained)

    async def _run(self, turn: Turn) -> None:
        began = time.perf_counter()
        try:
            if self._holding_leases:
                await self._hold_leases()
            desk = await turn.run(before_writing=self._aftermath.release)
        except Unavailable as error:
            turn.skipped.clear()
            self._look_at = 0
            self._survive_outage(turn.inputs, error)
        except Exception:
            log.exception("turn failed", account=turn.alone)
            turn.skipped.clear()
            self._look_at = min(self._look_at, self._now() + SECOND)
            await self._isolate(turn)
        else:
            self._follow_up(turn, desk)
            for timer in self.timers:
                timer(time.perf_counter() - began)

    def _follow_up(self, turn: Turn, desk: Desk) -> None:
        tx = desk.tx
        self._aftermath.add(turn, tx.monotonic_s, hold=bool(self._inbox) and not turn.alone)
        if self._outages:
            log.info("database is back")
        self._outages = 0
        self._clock_offset = tx.now - int(tx.monotonic_s * SECOND)
        if turn.look:
            poll = 0 if turn.drained else _POLL if self._desks.store.shared else _LONGEST_SLEEP
            self._look_at = min(self._look_at, tx.now + poll, turn.next_wake or NEVER)
        self.note(desk)

    def _carry(self, turn: Turn) -> None:
        """Keep the inputs of accounts that were locked; in the end, wait for each by itself."""
        skipped = turn.skipped & turn.inputs.account_ids() if turn.skipped else set()
        self._skips = {each: self._skips.get(each, 0) + 1 for each in skipped}
        for account_id, skips in self._skips.items():
            if skips >= _SKIPS_BEFORE_WAITING and len(self.lone_turns) < _LONE_TURNS:
                skipped.remove(account_id)
                self.lone_turns[account_id] = asyncio.create_task(
                    self._wait_for(account_id, turn.inputs)
                )
        if skipped:
            self._inbox.put_back(turn.inputs.of(skipped))

    async def _wait_for(self, account_id: str, inputs: Inputs) -> None:
        try:
            await self._run_alone(account_id, inputs)
        finally:
            del self.lone_turns[account_id]
            self._inbox.stirred.set()

    async def _run_alone(self, account_id: str, inputs: Inputs) -> None:
        own = inputs.of({account_id})
        await self._run(Turn(self._desks, self._flights.room, own, alone=account_id))

    async def _hold_leases(self) -> None:
        """After an outage other nodes hold results too: give them time before taking over."""
        async with self._desks.store.write(urgent=True) as tx:
            self._desks.leases_hold_until = tx.now + LEASE_MARGIN
        self._holding_leases = False

    def _survive_outage(self, inputs: Inputs, error: Unavailable) -> None:
        """Results are kept for as long as it takes. A publish gets one more turn."""
        self._outages += 1
        self._holding_leases = self._desks.store.shared
        for waiting in inputs.waiting:
            waiting.in_doubt = True
        self._inbox.put_back(inputs)
        if self._outages == 1:
            log.warning("database is unavailable", error=str(error))
        else:
            self._inbox.refuse_all(unavailable("The database is unavailable."))

    async def _isolate(self, turn: Turn) -> None:
        """After a fault, serve each account by itself, so that only the one at fault suffers."""
        if turn.alone is None:
            for account_id in turn.locked | turn.inputs.account_ids():
                await self._run_alone(account_id, turn.inputs)
            return
        for waiting in turn.inputs.waiting:
            waiting.tell(Refusal("internal_error", "The event was not stored. See Pombo's log."))
        with suppress(Unavailable):
            async with self._desks.store.write() as tx:
                await accounts.postpone(tx, turn.alone, tx.now + _FAULT_PAUSE)
