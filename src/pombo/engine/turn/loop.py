"""Running turns back to back while there is work, and what to do when one fails."""

import asyncio
import time
from collections.abc import Callable

import structlog

from pombo.domain.refusal import Refusal
from pombo.domain.times import MILLISECOND, NEVER, SECOND
from pombo.domain.unservable import Unservable
from pombo.engine.turn import pacing
from pombo.engine.turn.after_commit import AfterCommit
from pombo.engine.turn.budget import Budget
from pombo.engine.turn.in_flight import AttemptsInFlight
from pombo.engine.turn.inbox import Inbox, Inputs, unavailable
from pombo.engine.turn.turn import Scope, Turn
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.rules.dispatch import LEASE_MARGIN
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
    def __init__(self, context: NodeContext, inbox: Inbox, in_flight: AttemptsInFlight) -> None:
        self.timers: list[Callable[[float], None]] = []  # Each is told every turn's seconds.
        self._context = context
        self._inbox = inbox
        self._in_flight = in_flight
        self._after_commit = AfterCommit(in_flight)
        self._set_aside = context.set_aside
        self.pace = pacing.Pace()
        self._clock_offset = 0  # The database's clock less the monotonic one.
        self._scan_at = 0
        self._outages = 0  # Turns in a row that found the database away.
        self._outage_detail = ""  # The cause can change, as when a migration ends.
        self._holding_leases = context.store.shared
        self._skips: dict[str, int] = {}
        self.lone_turns: dict[str, asyncio.Task[None]] = {}
        self._busy = False

    @property
    def idle(self) -> bool:
        waiting = self._inbox or self._after_commit
        return not (self._busy or waiting or self.lone_turns or self._in_flight.tasks)

    @property
    def in_outage(self) -> bool:
        return self._outages > 1

    def note(self, unit: UnitOfWork) -> None:
        """Follow up on a committed transaction that was not a turn."""
        self._plan_scan(unit)
        for account_id in unit.locked_accounts.keys() & self._set_aside.account_ids:
            self._try_again(account_id)  # The change may have mended it.

    def _plan_scan(self, unit: UnitOfWork) -> None:
        scan_at = unit.tx.now if unit.changes.notices else self._scan_at
        for locked in unit.locked_accounts.values():
            if locked.account.wake_at is not None and locked.account.wake_at < scan_at:
                scan_at = locked.account.wake_at
        if scan_at < self._scan_at:
            self._scan_at = scan_at
            self._inbox.wakeup.set()

    async def run(self) -> None:
        wakeup = self._inbox.wakeup
        while True:
            wakeup.clear()
            scan_due = self._until_scan() <= 0
            worked = bool(scan_due or self._inbox or self._outages) and await self.step(scan_due)
            if not worked:
                self._try_next_set_aside()
            if self._outages:
                await asyncio.sleep(_OUTAGE_PAUSE_S if self.in_outage else 0)
            elif self._inbox:
                await asyncio.sleep(0 if worked else _SKIP_PAUSE_S)
            elif (wait := self._until_scan()) <= 0 and (worked or not scan_due):
                await asyncio.sleep(0)
            else:  # If what is due is locked, or there is no room for it, that can take a while.
                pause = min(wait, _LONGEST_SLEEP) if wait > 0 else _POLL
                timer = asyncio.get_running_loop().call_later(pause / SECOND + 0.001, wakeup.set)
                await wakeup.wait()
                timer.cancel()

    def _until_scan(self) -> int:
        if not self._in_flight.max_attempts:
            return NEVER
        return self._scan_at - self._now()

    def _now(self) -> int:
        return self._clock_offset + time.monotonic_ns() // 1000

    async def step(self, scan_due: bool) -> bool:
        """Run one turn, and say whether it found anything to do."""
        budget, called = self.pace.budget(), self.pace.call()
        inputs = self._inbox.take(self.lone_turns.keys() | self.pace.queued.keys(), budget)
        but_not = [*self._set_aside.account_ids, *self.pace.queued]
        scope = Scope(
            scan_due, called=[each for each in called if each not in but_not], but_not=but_not
        )
        turn = Turn(
            self._context,
            self._in_flight,
            self._set_aside.turn_away(inputs),
            budget,
            scope,
        )
        if scan_due:  # From here on it collects what other transactions note meanwhile.
            self._scan_at = NEVER
        self._busy = True
        try:
            await self._run(turn)
        finally:
            self._busy = False
        self._carry(turn)
        self._try_next_set_aside()
        return bool(turn.locked_ids or turn.answers or turn.drained or self.pace.queued)

    async def _run(self, turn: Turn) -> bool:
        """Say whether it committed."""
        began = time.perf_counter()
        try:
            if self._holding_leases:
                await self._hold_leases()
            unit = await turn.run(before_writing=self._after_commit.release)
        except Unavailable as error:
            self._scan_at = 0
            await self._survive_unavailable(turn, time.perf_counter() - began, error)
        except Unservable as error:
            # The others get their turn at once, and this account's inputs are then turned away.
            self._set_aside.add(error)
            self._scan_at = min(self._scan_at, self._now() + _POLL)
            self._inbox.put_back(turn.inputs)
        except Exception:
            if turn.alone not in self._set_aside.account_ids:
                log.exception("turn failed", account=turn.alone)
            self._scan_at = min(self._scan_at, self._now() + SECOND)
            await self._isolate(turn)
        else:
            self._follow_up(turn, unit)
            self._note_length(turn, time.perf_counter() - began)
            return True
        turn.skipped.clear()  # Their inputs have been dealt with along with the rest.
        return False

    def _follow_up(self, turn: Turn, unit: UnitOfWork) -> None:
        tx, changes = unit.tx, unit.changes
        self._inbox.put_back(turn.left_over)
        self._inbox.further_deliveries += max(0, len(changes.created) - len(changes.events))
        self.pace.queue(turn.unloaded)
        self._after_commit.add(turn, tx.monotonic_s, hold=bool(self._inbox) and not turn.alone)
        if self._outages:
            log.info("database is back")
        self._outages = 0
        self._clock_offset = tx.now - int(tx.monotonic_s * SECOND)
        if turn.alone:
            self._set_aside.remove(turn.alone)
        if turn.scan_due:
            poll = 0 if turn.drained else _POLL if self._context.store.shared else _LONGEST_SLEEP
            self._scan_at = min(self._scan_at, tx.now + poll, turn.next_wake or NEVER)
        if self.pace.queued:
            self._scan_at = 0
        self._plan_scan(unit)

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
                self._start_alone(account_id, turn.inputs, scan_due=False)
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

    def _start_alone(self, account_id: str, inputs: Inputs, scan_due: bool = True) -> None:
        async def run() -> None:
            try:
                await self._run_alone(account_id, inputs, scan_due)
            finally:
                del self.lone_turns[account_id]
                self._inbox.wakeup.set()

        self.lone_turns[account_id] = asyncio.create_task(run())

    async def _run_alone(self, account_id: str, inputs: Inputs, scan_due: bool = True) -> bool:
        others = list(self._set_aside.account_ids - {account_id})
        scope = Scope(scan_due and self._context.settings.role != "api", account_id, but_not=others)
        own, budget = inputs.of({account_id}), Budget(self.pace.scale)
        return await self._run(Turn(self._context, self._in_flight, own, budget, scope))

    async def _hold_leases(self) -> None:
        """After an outage other nodes hold results too: give them time before taking over."""
        async with self._context.store.write(urgent=True) as tx:
            await tx.read_clock()
            self._context.leases_hold_until = tx.now + LEASE_MARGIN
        self._holding_leases = False

    async def _survive_unavailable(self, turn: Turn, seconds: float, error: Unavailable) -> None:
        """The database is away, or else the turn was ended because it did too much."""
        self._holding_leases = self._context.store.shared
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
            async with self._context.store.read():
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
            for account_id in turn.locked_ids | inputs.account_ids():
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
