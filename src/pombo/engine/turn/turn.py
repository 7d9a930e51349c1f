"""One turn: lock accounts, apply the rules to their inputs, and commit.

Publishers are answered and attempts started only afterwards, by the loop.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from msgspec import Struct

from pombo.domain.records import TEST_GENERATION, Account, Event
from pombo.domain.unservable import Unservable
from pombo.engine.turn import intake
from pombo.engine.turn.budget import Budget
from pombo.engine.turn.draining import Drain
from pombo.engine.turn.expiry import end_overdue
from pombo.engine.turn.in_flight import AttemptsInFlight
from pombo.engine.turn.inbox import TURN_BYTES, TURN_EVENTS, Answer, Inputs, Waiting
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.rules import dispatch, results
from pombo.rules.dispatch import Start
from pombo.rules.locked_account import LockedAccount
from pombo.store import Transaction, accounts
from pombo.store.history import events
from pombo.store.turn import queues, turns

_WAKING_ACCOUNTS = 128
_WAITING_TESTS = 100
_BODIES_WITH_HEADS = 1024 * 1024


class Scope(Struct):
    """Which accounts a turn serves, besides those of its inputs."""

    scan_due: bool = False  # Also serve those with outbox rows, or whose `wake_at` has passed.
    alone: str | None = None  # Serve only this account, and wait for its lock.
    called: Sequence[str] = ()  # Serve these first: they did not fit an earlier turn's budget.
    but_not: list[str] = []  # Leave these alone, even if they have work.
    in_other_turns: Collection[str] = ()  # Those of `but_not` that this node's other turns have.


class Turn:
    def __init__(
        self,
        context: NodeContext,
        in_flight: AttemptsInFlight,
        inputs: Inputs,
        budget: Budget,
        scope: Scope,
    ) -> None:
        self.inputs = inputs
        self.scan_due = scope.scan_due
        self.alone = scope.alone
        self._scope = scope
        self._context = context
        self._in_flight = in_flight
        self._budget = budget
        self._drain = Drain()
        self._in_outbox: set[str] = set()
        self._keyed_events: list[Event] | None = None
        self._locked_accounts: dict[str, LockedAccount] = {}

        # The accounts that this turn has or is about to lock. This node's other turns skip them.
        self.account_ids = inputs.account_ids().union(scope.called)
        self.locked_ids: set[str] = set()  # Locked and read.
        self.skipped: set[str] = set()  # Held by another transaction.
        self.unloaded: dict[str, int] = {}  # Ledgers that did not fit the budget, with sizes.
        self.left_over = Inputs()  # What the budget had no room for.
        self.answers: list[tuple[Waiting, Answer]] = []
        self.starts: list[Start] = []
        self.bodies: dict[str, bytes] = {}
        self.next_wake: int | None = None  # The earliest `wake_at` that a scan did not serve.
        self.drained = False
        self.outbox_was_busy = False  # It left rows whose accounts other turns of this node had.

    async def run(self) -> UnitOfWork:
        try:
            async with self._context.open(urgent=not self.alone) as unit:
                self._locked_accounts = unit.locked_accounts
                await self._load_accounts(unit)
                self._record_results()
                await end_overdue(unit, self._budget)
                steps = [self._accept, self._drain_outbox]
                for step in reversed(steps) if self._budget.outbox_first else steps:
                    await step(unit)
                await self._start_tests(unit)
                await self._start_due(unit)
                await self._read_bodies(unit)
        except BaseException:
            for start in self.starts:
                self._in_flight.cancel(start)
            raise
        return unit

    def work(self) -> dict[str, int]:
        """Roughly how much it did for each account, or had done when it failed."""
        published = Counter(each.publication.account_id for each in self.inputs.waiting)
        return {
            account_id: len(locked.lanes) + locked.touched + published[account_id]
            for account_id, locked in self._locked_accounts.items()
        }

    async def _load_accounts(self, unit: UnitOfWork) -> None:
        if self.alone:
            found = await accounts.lock(unit.tx, self.alone)
            await self._claim_outbox(unit)
        else:
            found = await self._read_what_fits(unit.tx, await self._lock(unit))
        self.locked_ids = {account.id for account in found}
        await unit.load_accounts(found)

    async def _lock(self, unit: UnitOfWork) -> list[accounts.Locked]:
        """Accounts get send capacity in the order of the result, so the waking ones are first."""
        tx, but_not, scan = unit.tx, self._scope.but_not, None
        wanted = set(self.account_ids)
        if self.scan_due:
            limit = min(self._budget.scaled(_WAKING_ACCOUNTS), self._in_flight.capacity().free)
            scan = turns.Scan(limit, but_not)
        keys = intake.keys_of(each.publication for each in self.inputs.waiting)
        found, self._keyed_events, left = await turns.lock_and_read(tx, list(wanted), keys, scan)
        self.next_wake = left.wake_at
        self.account_ids.update([each.id for each in found])
        if left.in_outbox:
            await self._claim_outbox(unit)
            self.outbox_was_busy = not self._in_outbox.isdisjoint(self._scope.in_other_turns)
            if more := self._in_outbox.difference(but_not, self.account_ids):
                self.account_ids |= more
                wanted |= more
                found += await accounts.lock_free(tx, list(more))
        if missing := wanted.difference([each.id for each in found]):
            self.skipped = await accounts.existing(tx, list(missing))
        return found

    async def _claim_outbox(self, unit: UnitOfWork) -> None:
        if self.scan_due:
            scaled = self._budget.scaled
            self._in_outbox = await self._drain.claim(unit, scaled(TURN_EVENTS), scaled(TURN_BYTES))

    async def _read_what_fits(self, tx: Transaction, found: list[accounts.Locked]) -> list[Account]:
        if called := self._scope.called:
            found.sort(key=lambda each: each.id not in called)
        fits = self._budget.ledger_bytes.take
        self.unloaded = {e.id: e.ledger_bytes for e in found if not fits(e.id, e.ledger_bytes)}
        return await accounts.read_locked(tx, [e for e in found if e.id not in self.unloaded])

    def _record_results(self) -> None:
        for each in self.inputs.finished:
            if locked := self._locked_accounts.get(each.account_id):
                results.finish(locked, each.delivery, each.outcome)
            elif each.account_id in self.unloaded:
                self.left_over.finished.append(each)

    async def _accept(self, unit: UnitOfWork) -> None:
        taken, admits = [], self._budget.admits_event
        for waiting in self.inputs.waiting:
            event = waiting.publication
            if event.account_id in self.skipped:
                continue
            if event.account_id in self.unloaded or not admits(
                unit.locked_accounts, event.account_id, event.type, len(event.data)
            ):
                self.left_over.waiting.append(waiting)
            else:
                taken.append(waiting)
        if taken:
            in_doubt = [each.publication.id for each in taken if each.in_doubt]
            publications = [each.publication for each in taken]
            answers = await intake.accept(unit, publications, in_doubt, self._keyed_events)
            self.answers = list(zip(taken, answers, strict=True))

    async def _drain_outbox(self, unit: UnitOfWork) -> None:
        if not self._in_outbox:
            return
        if self.alone:
            but_not = self._in_outbox - {self.alone}
        else:
            but_not = self.skipped.union(self.unloaded, self._scope.but_not)
        admits = partial(self._budget.admits_event, unit.locked_accounts)
        self.drained = await self._drain.publish(unit, but_not, admits)

    async def _start_tests(self, unit: UnitOfWork) -> None:
        reads = [
            (endpoint_id, TEST_GENERATION, _WAITING_TESTS)
            for locked in unit.locked_accounts.values()
            for endpoint_id, lane in locked.lanes.items()
            if lane.tests
        ]
        if reads:
            found = await queues.read(unit.tx, queues.BY_DUE, reads)
            for locked in unit.locked_accounts.values():
                tests = [test for endpoint_id in locked.lanes for test in found[endpoint_id]]
                chosen: list[Start] = []
                dispatch.start_tests(locked, tests, self._in_flight.capacity(), chosen)
                self._reserve(chosen)

    async def _start_due(self, unit: UnitOfWork) -> None:
        capacity = self._in_flight.capacity()
        heads = {
            head.endpoint.id: head
            for locked in unit.locked_accounts.values()
            for head in self._budget.shorten(locked, dispatch.heads_to_read(locked, capacity))
        }
        if heads:
            # On PostgreSQL the bodies are read with the queues, to save a round trip.
            body_bytes = _BODIES_WITH_HEADS if self._context.store.shared else 0
            self.bodies = await queues.read_heads(unit.tx, heads.values(), body_bytes)
        allowance = self._budget.starts
        for locked in unit.locked_accounts.values():
            chosen: list[Start] = []
            capacity = self._in_flight.capacity(offered := allowance.offer())
            dispatch.start_due(locked, heads, capacity, chosen)
            allowance.spend(offered - capacity.ration)
            self._reserve(chosen)

    def _reserve(self, chosen: list[Start]) -> None:
        for start in chosen:
            self._in_flight.reserve(start)
        self.starts += chosen

    async def _read_bodies(self, unit: UnitOfWork) -> None:
        """Retention leaves a body alone while any of its deliveries is still to end."""
        self.bodies |= unit.changes.bodies
        if stored := {start.delivery.event_id for start in self.starts} - self.bodies.keys():
            self.bodies |= await events.bodies(unit.tx, list(stored))
            for start in self.starts:
                if start.delivery.event_id not in self.bodies:
                    why = f"its delivery {start.delivery.id} has no body"
                    raise Unservable(start.locked.account.id, "body", why)
