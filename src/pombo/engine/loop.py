"""Running turns back to back while there is work, and what to do when one fails."""

import asyncio
import time
from collections.abc import Callable

import structlog

from pombo.engine import pacing
from pombo.engine.aftermath import Aftermath
from pombo.engine.budget import Budget
from pombo.engine.desk import Desk, Desks
from pombo.engine.flights import Flights
from pombo.engine.inbox import Inbox, Inputs, unavailable
from pombo.engine.turn import Scope, Turn
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.rules.refusal import Refusal
from pombo.rules.times import MILLISECOND, NEVER, SECOND
from pombo.rules.unservable import Unservable
from pombo.store import Unavailable

# How often a node looks for work that other nodes left. Polling needs no NOTIFY, which takes a
# cluster-wide lock and is lost behind PgBouncer.
_POLL = 40 * MILLISECOND
_LONGEST_SLEEP = SECOND  # In case the clock is set.
_OUTAGE_PAUSE_S = 0.2
_SKIP_PAUSE_S = 0.002
_SKIPS_BEFORE_WAITING = 3
_LONE_TURNS = 4

log = structlog.get_logger()


class Loop:
    def __init__(self, desks: Desks, inbox: Inbox, flights: Flights) -> None:
        self.timers: list[Callable[[float], None]] = []  # Each is told every turn's seconds.
        self._desks = desks
        self._inbox = inbox
        self._flights = flights
        self._aftermath = Aftermath(flights)
        self._set_aside = desks.set_aside
        self.pace = pacing.Pace()
        self._clock_offset = 0  # The database's clock less the monotonic one.
        self._look_at = 0
        self._outages = 0  # Turns in a row that found the database away.
        self._outage_detail = ""  # The cause can change, as when a migration ends.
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
        """Follow up on a committed transaction that was not a turn."""
        self._plan_look(desk)
        for account_id in desk.books.keys() & self._set_aside.account_ids:
            self._try_again(account_id)  # The change may have mended it.

    def _plan_look(self, desk: Desk) -> None:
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
            if not worked:
                self._try_next_set_aside()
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
        budget, called = self.pace.budget(), self.pace.call()
        inputs = self._inbox.take(self.lone_turns.keys() | self.pace.queued.keys(), budget)
        but_not = [*self._set_aside.account_ids, *self.pace.queued]
        scope = Scope(
            look, called=[each for each in called if each not in but_not], but_not=but_not
        )
        turn = Turn(
            self._desks, self._flights.room, self._set_aside.turn_away(inputs), budget, scope
        )
        if look:  # From here on it collects what other transactions note meanwhile.
            self._look_at = NEVER
        self._busy = True
        try:
            await self._run(turn)
        finally:
            self._busy = False
        self._carry(turn)
        self._try_next_set_aside()
        return bool(turn.locked or turn.answers or turn.drained or self.pace.queued)

    async def _run(self, turn: Turn) -> bool:
        """Say whether it committed."""
        began = time.perf_counter()
        try:
            if self._holding_leases:
                await self._hold_leases()
            desk = await turn.run(before_writing=self._aftermath.release)
        except Unavailable as error:
            self._look_at = 0
            await self._survive_unavailable(turn, time.perf_counter() - began, error)
        except Unservable as error:
            # The others get their turn at once, and this account's inputs are then turned away.
            self._set_aside.add(error)
            self._look_at = min(self._look_at, self._now() + _POLL)
            self._inbox.put_back(turn.inputs)
        except Exception:
            if turn.alone not in self._set_aside.account_ids:
                log.exception("turn failed", account=turn.alone)
            self._look_at = min(self._look_at, self._now() + SECOND)
            await self._isolate(turn)
        else:
            self._follow_up(turn, desk)
            self._note_length(turn, time.perf_counter() - began)
            return True
        turn.skipped.clear()  # Their inputs have been dealt with along with the rest.
        return False

    def _follow_up(self, turn: Turn, desk: Desk) -> None:
        tx, changes = desk.tx, desk.changes
        self._inbox.put_back(turn.left_over)
        self._inbox.further_deliveries += max(0, len(changes.created) - len(changes.events))
        self.pace.queue(turn.unopened)
        self._aftermath.add(turn, tx.monotonic_s, hold=bool(self._inbox) and not turn.alone)
        if self._outages:
            log.info("database is back")
        self._outages = 0
        self._clock_offset = tx.now - int(tx.monotonic_s * SECOND)
        if turn.alone:
            self._set_aside.remove(turn.alone)
        if turn.look:
            poll = 0 if turn.drained else _POLL if self._desks.store.shared else _LONGEST_SLEEP
            self._look_at = min(self._look_at, tx.now + poll, turn.next_wake or NEVER)
        if self.pace.queued:
            self._look_at = 0
        self._plan_look(desk)

    def _note_length(self, turn: Turn, seconds: float) -> None:
        for timer in self.timers:
            timer(seconds)
        if seconds >= pacing.OVERRUN_S and pacing.is_much(work := turn.work()):
            self.pace.shrink(seconds, work)
        else:
            self.pace.recover(seconds)

    def _carry(self, turn: Turn) -> None:
        """Keep the inputs of accounts that were locked; in the end, wait for each by itself."""
        skipped = turn.skipped & turn.inputs.account_ids() if turn.skipped else set()
        self._skips = {each: self._skips.get(each, 0) + 1 for each in skipped}
        for account_id, skips in self._skips.items():
            if skips >= _SKIPS_BEFORE_WAITING and self._may_start_alone(account_id):
                skipped.remove(account_id)
                self._start_alone(account_id, turn.inputs, look=False)
        if skipped:
            self._inbox.put_back(turn.inputs.of(skipped))

    def _try_next_set_aside(self) -> None:
        if account_id := self._set_aside.next_to_try(self._now()):
            self._try_again(account_id)

    def _try_again(self, account_id: str) -> None:
        if self._may_start_alone(account_id):
            self._start_alone(account_id, self._set_aside.begin_try(account_id, self._now()))

    def _may_start_alone(self, account_id: str) -> bool:
        return len(self.lone_turns) < _LONE_TURNS and account_id not in self.lone_turns

    def _start_alone(self, account_id: str, inputs: Inputs, look: bool = True) -> None:
        async def run() -> None:
            try:
                await self._run_alone(account_id, inputs, look)
            finally:
                del self.lone_turns[account_id]
                self._inbox.stirred.set()

        self.lone_turns[account_id] = asyncio.create_task(run())

    async def _run_alone(self, account_id: str, inputs: Inputs, look: bool = True) -> bool:
        others = list(self._set_aside.account_ids - {account_id})
        scope = Scope(look and self._desks.settings.role != "api", account_id, but_not=others)
        own, budget = inputs.of({account_id}), Budget(self.pace.scale)
        return await self._run(Turn(self._desks, self._flights.room, own, budget, scope))

    async def _hold_leases(self) -> None:
        """After an outage other nodes hold results too: give them time before taking over."""
        async with self._desks.store.write(urgent=True) as tx:
            self._desks.leases_hold_until = tx.now + LEASE_MARGIN
        self._holding_leases = False

    async def _survive_unavailable(self, turn: Turn, seconds: float, error: Unavailable) -> None:
        """The database is away, or else the turn was ended because it did too much."""
        self._holding_leases = self._desks.store.shared
        for waiting in turn.inputs.waiting:
            waiting.in_doubt = True
        work = turn.work()
        if seconds < pacing.OVERRUN_S or not pacing.is_much(work) or not await self._answers():
            self._survive_outage(turn.inputs, error)
        elif self.pace.shrink(seconds, work):
            self._inbox.put_back(turn.inputs)
        else:
            if turn.alone not in self._set_aside.account_ids:
                log.error(
                    "turn overran at its smallest", account=turn.alone, seconds=round(seconds)
                )
            await self._isolate(turn)

    async def _answers(self) -> bool:
        try:
            async with self._desks.store.read():
                return True
        except Unavailable:
            return False

    def _survive_outage(self, inputs: Inputs, error: Unavailable) -> None:
        """Results are kept for as long as it takes. A publish gets one more turn."""
        self._outages += 1
        self._inbox.put_back(inputs)
        if self._outages == 1 or error.detail != self._outage_detail:
            log.warning("database is unavailable", error=str(error))
        self._outage_detail = error.detail
        if self.in_outage:
            self._inbox.refuse_all(unavailable(error.detail))

    async def _isolate(self, turn: Turn) -> None:
        """Find what made a turn fail, by running it again with less, so that only that suffers."""
        inputs = turn.inputs
        if turn.alone is None:
            for account_id in turn.locked | inputs.account_ids():
                await self._run_alone(account_id, inputs)
        elif inputs.waiting:
            for waiting in inputs.waiting:
                waiting.tell(
                    Refusal("internal_error", "Storing the event failed. See Pombo's log.")
                )
            await self._run_alone(turn.alone, Inputs(inputs.finished))
        elif inputs.finished:
            # If the results are to blame they are dropped, and their leases' end repeats them.
            if not await self._run_alone(turn.alone, Inputs()):
                self._inbox.put_back(inputs)
        else:
            self._set_aside.add(Unservable(turn.alone, "fault", "its turns fail"))
