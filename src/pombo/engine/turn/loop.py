"""Running turns while there is work, and what to do when one fails.

The main task runs turns back to back, and makes the scans. On a shared database a turn mostly
waits, so spare tasks run turns for other accounts meanwhile. An account is in one turn at a time.
"""

import asyncio
import time
from collections.abc import Callable

import structlog

from pombo.domain.refusal import Refusal
from pombo.domain.times import NEVER, SECOND
from pombo.domain.unservable import Unservable
from pombo.engine.turn import pacing
from pombo.engine.turn.budget import Budget
from pombo.engine.turn.in_flight import AttemptsInFlight
from pombo.engine.turn.inbox import Inbox, Inputs, unavailable
from pombo.engine.turn.scans import POLL, Scans
from pombo.engine.turn.turn import Scope, Turn
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.store import Unavailable

_SPARE_TASKS = 2
_LONGEST_SLEEP = SECOND  # Accounts that are set aside are tried between sleeps.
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
        self._set_aside = context.set_aside
        self.pace = pacing.Pace()
        self._scans = Scans(context.store, inbox.wakeup)
        self._outages = 0  # Turns in a row that found the database away.
        self._outage_detail = ""  # The cause can change, as when a migration ends.
        self._holding_leases = context.store.shared  # The next turn must call `_hold_leases`.
        self._skips: dict[str, int] = {}  # Turns in a row that found each account locked.
        self._running: list[Turn] = []
        self.lone_turns: dict[str, asyncio.Task[None]] = {}  # Turns for one account, by its id.

    @property
    def idle(self) -> bool:
        return not (self._running or self._inbox or self.lone_turns or self._in_flight.tasks)

    @property
    def in_outage(self) -> bool:
        return self._outages > 1

    def note(self, unit: UnitOfWork) -> None:
        """Follow up on a committed transaction that was not a turn."""
        self._scans.note_commit(unit)
        for account_id in unit.locked_accounts.keys() & self._set_aside.account_ids:
            self._try_again(account_id)  # The change may have mended it.

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._context.store.shared:
                for _ in range(_SPARE_TASKS):
                    tasks.create_task(self._run_spare_turns())
                if self._in_flight.max_attempts:
                    tasks.create_task(self._scans.poll(self._not_to_scan, self._note_outage))
            await self._run_main_turns()

    async def _run_main_turns(self) -> None:
        while True:
            until_scan = self._scans.time_left() if self._in_flight.max_attempts else NEVER
            if self._scans.must_run_alone and self._running:
                await self._sleep(POLL)
            elif until_scan <= 0 or self._outages or self.pace.queued or self._has_inputs():
                await self._pause(worked=await self.step(scan_due=until_scan <= 0))
            else:
                self._try_next_set_aside()
                await self._sleep(min(until_scan, _LONGEST_SLEEP))

    async def _run_spare_turns(self) -> None:
        while True:
            if not self._is_left_to_main() and self._has_inputs():
                worked = await self.step(scan_due=False)
                self._inbox.wakeup.set()  # The main task may have to follow up on it.
                await self._pause(worked)
            else:
                await self._sleep(None)

    def _is_left_to_main(self) -> bool:
        """Whether the next turn is one that no other may overlap."""
        return bool(self._outages or self._holding_leases or self._scans.must_run_alone)

    def _has_inputs(self) -> bool:
        """Whether enough waits to be worth a turn.

        While other turns run, a new one needs as many inputs as the smallest of them has. So one
        publish does not wait behind a turn with one result, and a busy node avoids many tiny turns.
        """
        enough = max(1, min([len(turn.inputs) for turn in self._running], default=1))
        return len(self._inbox) >= enough and self._inbox.count(self._not_to_take()) >= enough

    def _not_to_take(self) -> set[str]:
        running = [turn.account_ids for turn in self._running]
        return set(self.lone_turns).union(self.pace.queued, *running)

    def _not_to_scan(self) -> list[str]:
        return [*self._not_to_take(), *self._set_aside.account_ids]

    async def _pause(self, worked: bool) -> None:
        """After a turn that worked there is no pause, and no other task runs first.

        Its answers and attempts then go out while the next turn waits for the database, so the two
        run side by side, each on a core.
        """
        if self._outages:
            await asyncio.sleep(_OUTAGE_PAUSE_S if self.in_outage else 0)
        elif not worked and self._inbox:  # Another node has their accounts.
            await asyncio.sleep(_SKIP_PAUSE_S)
        elif not worked and not self._in_flight.capacity().free:  # A due scan cannot send.
            await self._sleep(POLL)
        elif not worked:
            await asyncio.sleep(0)

    async def _sleep(self, longest: int | None) -> None:
        """Until something is put in the inbox, or a scan is planned."""
        wakeup, call_later = self._inbox.wakeup, asyncio.get_running_loop().call_later
        wakeup.clear()
        timer = longest and call_later(longest / SECOND + 0.001, wakeup.set)
        await wakeup.wait()
        if timer:
            timer.cancel()

    async def step(self, scan_due: bool) -> bool:
        """Run one turn, and say whether it found anything to do."""
        budget, called = self.pace.budget(), self.pace.call()
        not_to_take = self._not_to_take()
        in_other_turns = not_to_take.difference(self.lone_turns, self.pace.queued)
        inputs = self._set_aside.turn_away(self._inbox.take(not_to_take, budget))
        but_not = not_to_take.union(self._set_aside.account_ids)
        called = [each for each in called if each not in but_not]
        scope = Scope(scan_due, called=called, but_not=list(but_not), in_other_turns=in_other_turns)
        turn = Turn(self._context, self._in_flight, inputs, budget, scope)
        if scan_due:
            self._scans.begin()
        self._running.append(turn)
        try:
            await self._run(turn)
        finally:
            self._running.remove(turn)
        self._carry(turn)
        self._try_next_set_aside()
        return bool(turn.locked_ids or turn.answers or turn.drained or self.pace.queued)

    async def _run(self, turn: Turn) -> bool:
        """Say whether it committed."""
        began, outages = time.perf_counter(), self._outages
        try:
            if self._holding_leases:
                await self._hold_leases()
            unit = await turn.run()
        except Unavailable as error:
            self._scans.plan()
            await self._survive_unavailable(turn, time.perf_counter() - began, error, outages)
        except Unservable as error:
            # The others get their turn at once, and this account's inputs are then turned away.
            self._set_aside.add(error)
            self._scans.plan(self._scans.now() + POLL)
            self._inbox.put_back(turn.inputs)
        except Exception:
            if turn.alone not in self._set_aside.account_ids:
                log.exception("turn failed", account=turn.alone)
            self._scans.plan(self._scans.now() + SECOND)
            await self._isolate(turn)
        else:
            self._follow_up(turn, unit)
            self._note_length(turn, time.perf_counter() - began)
            return True
        turn.skipped.clear()  # Their inputs have been dealt with along with the rest.
        return False

    def _follow_up(self, turn: Turn, unit: UnitOfWork) -> None:
        for start in turn.starts:
            self._in_flight.launch(start, turn.bodies[start.delivery.event_id], unit.tx.monotonic_s)
        for waiting, answer in turn.answers:
            waiting.tell(answer)
        changes = unit.changes
        self._inbox.put_back(turn.left_over)
        self._inbox.further_deliveries += max(0, len(changes.created) - len(changes.events))
        self.pace.queue(turn.unloaded)
        if self._outages:
            log.info("database is back")
        self._outages = 0
        if turn.alone:
            self._set_aside.remove(turn.alone)
        self._scans.note_turn(turn, unit)
        if self.pace.queued:
            self._scans.plan()

    def _note_length(self, turn: Turn, seconds: float) -> None:
        for timer in self.timers:
            timer(seconds)
        if seconds >= pacing.OVERRUN_S and pacing.is_much(work := turn.work()):
            self.pace.shrink(seconds, work)
        else:
            self.pace.recover(seconds)

    def _carry(self, turn: Turn) -> None:
        """Put back the inputs of accounts that another transaction had locked.

        An account that is skipped too often gets a turn of its own, which waits for its lock.
        """
        skipped = turn.skipped & turn.inputs.account_ids() if turn.skipped else set()
        for account_id in (self._skips.keys() & turn.account_ids) - skipped:
            del self._skips[account_id]
        for account_id in list(skipped):
            skips = self._skips[account_id] = self._skips.get(account_id, 0) + 1
            if skips >= _SKIPS_BEFORE_WAITING and self._may_start_alone(account_id):
                del self._skips[account_id]
                skipped.remove(account_id)
                self._start_alone(account_id, turn.inputs, scan_due=False)
        if skipped:
            self._inbox.put_back(turn.inputs.of(skipped))

    def _try_next_set_aside(self) -> None:
        if account_id := self._set_aside.next_to_try(self._scans.now()):
            self._try_again(account_id)

    def _try_again(self, account_id: str) -> None:
        if self._may_start_alone(account_id):
            self._start_alone(account_id, self._set_aside.begin_try(account_id, self._scans.now()))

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

    def _note_outage(self) -> None:
        self._holding_leases = self._context.store.shared

    async def _hold_leases(self) -> None:
        """After an outage other nodes hold results too: give them time before taking over."""
        async with self._context.store.write(urgent=True) as tx:
            await tx.read_clock()
            self._context.leases_hold_until = tx.now + LEASE_MARGIN
        self._holding_leases = False

    async def _survive_unavailable(
        self, turn: Turn, seconds: float, error: Unavailable, outages_before: int
    ) -> None:
        """The database is away, or else the turn was ended because it did too much."""
        self._note_outage()
        for waiting in turn.inputs.waiting:
            waiting.in_doubt = True
        work = turn.work()
        if seconds < pacing.OVERRUN_S or not pacing.is_much(work) or not await self._answers():
            self._survive_outage(turn.inputs, error, outages_before)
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

    def _survive_outage(self, inputs: Inputs, error: Unavailable, outages_before: int) -> None:
        """Results are kept for as long as it takes. A publish gets one more turn."""
        self._inbox.put_back(inputs)
        if not self._outages or error.detail != self._outage_detail:
            log.warning("database is unavailable", error=str(error))
        self._outages = max(self._outages, outages_before + 1)  # Turns that overlap count as one.
        self._outage_detail = error.detail
        if self.in_outage:
            self._inbox.refuse_all(unavailable(error.detail))

    async def _isolate(self, turn: Turn) -> None:
        """Run a failed turn again with fewer inputs, so that only the one at fault fails."""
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
            # Results that are to blame are dropped. Their attempts repeat when the leases end.
            if not await self._run_alone(turn.alone, Inputs()):
                self._inbox.put_back(inputs)
        else:
            self._set_aside.add(Unservable(turn.alone, "fault", "its turns fail"))
