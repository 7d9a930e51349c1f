"""One turn: lock accounts, apply the rules to their inputs, and commit.

Publishers are answered and attempts started only afterwards, by the loop.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from pombo.engine import intake
from pombo.engine.budget import Budget
from pombo.engine.chores import do_chores
from pombo.engine.desk import Desk, Desks
from pombo.engine.draining import Drain
from pombo.engine.inbox import TURN_BYTES, TURN_EVENTS, Answer, Inputs, Waiting
from pombo.rules import dispatch, results
from pombo.rules.book import Book
from pombo.rules.dispatch import Start
from pombo.rules.records import TEST_GENERATION, Account
from pombo.rules.room import NO_RATION, Room
from pombo.rules.unservable import Unservable
from pombo.store import Transaction, accounts, events, queues

_WAKING_ACCOUNTS = 128
_WAITING_TESTS = 100


class Scope(Struct):
    """Which accounts a turn serves, besides those of its inputs."""

    look: bool = False  # Those with rows in the outbox, and those whose time has come.
    alone: str | None = None  # No other than this one, whose lock it waits for.
    called: Sequence[str] = ()  # These, before any others: an earlier turn had no time for them.
    but_not: list[str] = []  # Never these.


class Turn:
    def __init__(
        self, desks: Desks, room: Room, inputs: Inputs, budget: Budget, scope: Scope
    ) -> None:
        self.inputs = inputs
        self.look = scope.look
        self.alone = scope.alone
        self._scope = scope
        self._desks = desks
        self._room = room
        self._budget = budget
        self._drain = Drain()
        self._in_outbox: set[str] = set()
        self._books: dict[str, Book] = {}

        self.locked: set[str] = set()  # Locked and read.
        self.skipped: set[str] = set()  # Held by another transaction.
        self.unopened: dict[str, int] = {}  # Their ledgers, of these sizes, passed the budget.
        self.left_over = Inputs()  # What the budget had no room for.
        self.answers: list[tuple[Waiting, Answer]] = []
        self.starts: list[Start] = []
        self.bodies: dict[str, bytes] = {}
        self.next_wake: int | None = None  # After a look: of the accounts it did not wake.
        self.drained = False

    async def run(self, before_writing: Callable[[], None]) -> Desk:
        try:
            async with self._desks.open(urgent=not self.alone) as desk:
                self._books = desk.books
                await self._open_books(desk)
                self._record_results()
                await do_chores(desk, self._budget)
                steps = [self._accept, self._drain_outbox]
                for step in reversed(steps) if self._budget.outbox_first else steps:
                    await step(desk)
                await self._start_tests(desk)
                await self._start_due(desk)
                await self._read_bodies(desk)
                before_writing()
        except BaseException:
            for start in self.starts:
                self._room.release(start.delivery.size)
            raise
        return desk

    def work(self) -> dict[str, int]:
        """Roughly how much it did for each account, or had done when it failed."""
        published = Counter(each.publication.account_id for each in self.inputs.waiting)
        return {
            account_id: len(book.lanes) + book.touched + published[account_id]
            for account_id, book in self._books.items()
        }

    async def _open_books(self, desk: Desk) -> None:
        if self.alone:
            found = await accounts.lock(desk.tx, self.alone)
            await self._claim_outbox(desk)
        else:
            found = await self._read_what_fits(desk.tx, await self._lock(desk))
        self.locked = {account.id for account in found}
        await desk.open_books(found)

    async def _lock(self, desk: Desk) -> list[accounts.Locked]:
        tx, but_not, found = desk.tx, self._scope.but_not, []
        wanted = self.inputs.account_ids().union(self._scope.called)
        if self.look:
            # These come first, because books are given room to send in the order they are opened.
            limit = min(self._budget.scaled(_WAKING_ACCOUNTS), self._room.free)
            found = await accounts.lock_waking(tx, limit, but_not)
            self.next_wake = await accounts.next_wake(tx, but_not + [each.id for each in found])
            await self._claim_outbox(desk)
            wanted |= self._in_outbox.difference(but_not)
        wanted.difference_update(each.id for each in found)
        if wanted:
            found += await accounts.lock_free(tx, list(wanted))
            wanted.difference_update(each.id for each in found)
            if wanted:
                self.skipped = await accounts.existing(tx, list(wanted))
        return found

    async def _claim_outbox(self, desk: Desk) -> None:
        if self.look:
            scaled = self._budget.scaled
            self._in_outbox = await self._drain.claim(desk, scaled(TURN_EVENTS), scaled(TURN_BYTES))

    async def _read_what_fits(self, tx: Transaction, found: list[accounts.Locked]) -> list[Account]:
        if called := self._scope.called:
            found.sort(key=lambda each: each.id not in called)
        fits = self._budget.ledger_bytes.take
        self.unopened = {e.id: e.ledger_bytes for e in found if not fits(e.id, e.ledger_bytes)}
        return await accounts.read_locked(tx, [e for e in found if e.id not in self.unopened])

    def _record_results(self) -> None:
        for each in self.inputs.finished:
            if book := self._books.get(each.account_id):
                results.finish(book, each.delivery, each.outcome)
            elif each.account_id in self.unopened:
                self.left_over.finished.append(each)

    async def _accept(self, desk: Desk) -> None:
        taken, admits = [], self._budget.admits_event
        for waiting in self.inputs.waiting:
            event = waiting.publication
            if event.account_id in self.skipped:
                continue
            if event.account_id in self.unopened or not admits(
                desk.books, event.account_id, event.type, len(event.data)
            ):
                self.left_over.waiting.append(waiting)
            else:
                taken.append(waiting)
        if taken:
            in_doubt = [each.publication.id for each in taken if each.in_doubt]
            answers = await intake.accept(desk, [each.publication for each in taken], in_doubt)
            self.answers = list(zip(taken, answers, strict=True))

    async def _drain_outbox(self, desk: Desk) -> None:
        if not self._in_outbox:
            return
        if self.alone:
            but_not = self._in_outbox - {self.alone}
        else:
            but_not = self.skipped.union(self.unopened, self._scope.but_not)
        admits = partial(self._budget.admits_event, desk.books)
        self.drained = await self._drain.publish(desk, but_not, admits)

    async def _start_tests(self, desk: Desk) -> None:
        reads = [
            (endpoint_id, TEST_GENERATION, _WAITING_TESTS)
            for book in desk.books.values()
            for endpoint_id, lane in book.lanes.items()
            if lane.tests
        ]
        if reads:
            found = await queues.read(desk.tx, queues.BY_DUE, reads)
            for book in desk.books.values():
                tests = [test for endpoint_id in book.lanes for test in found[endpoint_id]]
                dispatch.start_tests(book, tests, self._room, self.starts)

    async def _start_due(self, desk: Desk) -> None:
        heads = {
            head.endpoint.id: head
            for book in desk.books.values()
            for head in self._budget.shorten(book, dispatch.heads_to_read(book, self._room))
        }
        if heads:
            by_due, by_age, pages = [], [], []
            for endpoint_id, head in heads.items():
                queue = endpoint_id, head.lane.generation, head.limit
                if head.endpoint.ordered:
                    by_age.append((*queue, head.lane.last_cut_at))
                else:
                    by_due.append(queue)
                if head.page_after is not None:
                    pages.append((*queue[:2], head.page_limit, head.page_after))
            found = await queues.read(desk.tx, queues.BY_DUE, by_due)
            found |= await queues.read(desk.tx, queues.BY_AGE_AFTER, by_age)
            found_pages = await queues.read(desk.tx, queues.BY_AGE_AFTER, pages)
            for endpoint_id, head in heads.items():
                head.rows, head.page = found[endpoint_id], found_pages[endpoint_id]
        room, allowance = self._room, self._budget.starts
        try:
            for book in desk.books.values():
                room.ration = offered = allowance.offer()
                dispatch.start_due(book, heads, room, self.starts)
                allowance.spend(offered - room.ration)
        finally:
            room.ration = NO_RATION

    async def _read_bodies(self, desk: Desk) -> None:
        """Retention leaves a body alone while any of its deliveries is still to end."""
        self.bodies = desk.changes.bodies
        if stored := {start.delivery.event_id for start in self.starts} - self.bodies.keys():
            found = await events.bodies(desk.tx, list(stored))
            self.bodies = self.bodies | found
            for start in self.starts:
                if start.delivery.event_id not in self.bodies:
                    why = f"its delivery {start.delivery.id} has no body"
                    raise Unservable(start.book.account.id, "body", why)
