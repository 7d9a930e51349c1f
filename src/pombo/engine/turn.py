"""One turn: lock accounts, apply the rules to their inputs, and commit.

Publishers are answered and attempts started only afterwards, by the loop.
"""

from collections.abc import Callable

from pombo.engine import intake
from pombo.engine.chores import do_chores
from pombo.engine.desk import Desk, Desks
from pombo.engine.draining import Drain
from pombo.engine.inbox import TURN_BYTES, TURN_EVENTS, Answer, Inputs, Waiting
from pombo.rules import dispatch, results
from pombo.rules.dispatch import Start
from pombo.rules.records import TEST_GENERATION
from pombo.rules.room import Room
from pombo.store import accounts, events, queues

_WAKING_ACCOUNTS = 128
_WAITING_TESTS = 100


class Turn:
    """With `look`, it also serves the outbox and the accounts whose time has come.

    With `alone`, it serves that one account, and waits for its lock instead of skipping it.
    """

    def __init__(
        self, desks: Desks, room: Room, inputs: Inputs, look: bool = False, alone: str | None = None
    ) -> None:
        self.inputs = inputs
        self.look = look
        self.alone = alone
        self._desks = desks
        self._room = room
        self._drain = Drain()

        self.locked: set[str] = set()
        self.skipped: set[str] = set()  # Held by another transaction.
        self.answers: list[tuple[Waiting, Answer]] = []
        self.starts: list[Start] = []
        self.bodies: dict[str, bytes] = {}
        self.next_wake: int | None = None  # After a look: of the accounts it did not wake.
        self.drained = False

    async def run(self, before_writing: Callable[[], None]) -> Desk:
        try:
            async with self._desks.open(urgent=not self.alone) as desk:
                await self._lock(desk)
                for each in self.inputs.finished:
                    if book := desk.books.get(each.account_id):
                        results.finish(book, each.delivery, each.outcome)
                await do_chores(desk)
                await self._accept(desk)
                self.drained = await self._drain.publish(desk, but_not=self.skipped)
                await self._start_tests(desk)
                await self._start_due(desk)
                await self._read_bodies(desk)
                before_writing()
        except BaseException:
            for start in self.starts:
                self._room.release(start.delivery.size)
            raise
        return desk

    async def _lock(self, desk: Desk) -> None:
        tx, wanted = desk.tx, self.inputs.account_ids()
        found = await accounts.lock(tx, self.alone) if self.alone else []
        if self.look:
            # These come first, because books are given room to send in the order they are opened.
            found += await accounts.lock_waking(tx, min(_WAKING_ACCOUNTS, self._room.free))
            self.next_wake = await accounts.next_wake(tx, [account.key for account in found])
            wanted |= await self._drain.claim(desk, TURN_EVENTS, TURN_BYTES)
        wanted.difference_update(account.id for account in found)
        if wanted and not self.alone:
            found += await accounts.lock_free(tx, list(wanted))
            wanted.difference_update(account.id for account in found)
            if wanted:
                self.skipped = await accounts.existing(tx, list(wanted))
        self.locked = {account.id for account in found}
        await desk.open_books(found)

    async def _accept(self, desk: Desk) -> None:
        waiting = [w for w in self.inputs.waiting if w.publication.account_id not in self.skipped]
        if waiting:
            in_doubt = [each.publication.id for each in waiting if each.in_doubt]
            answers = await intake.accept(desk, [each.publication for each in waiting], in_doubt)
            self.answers = list(zip(waiting, answers, strict=True))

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
            for head in dispatch.heads_to_read(book, self._room)
        }
        if heads:
            by_due, by_age = [], []
            for endpoint_id, head in heads.items():
                queue = endpoint_id, head.lane.generation, head.limit
                if head.endpoint.ordered:
                    by_age.append((*queue, head.lane.cuts[-1].at if head.lane.cuts else 0))
                else:
                    by_due.append(queue)
            found = await queues.read(desk.tx, queues.BY_DUE, by_due)
            found |= await queues.read(desk.tx, queues.BY_AGE_AFTER, by_age)
            for endpoint_id, head in heads.items():
                head.rows = found[endpoint_id]
        for book in desk.books.values():
            dispatch.start_due(book, heads, self._room, self.starts)

    async def _read_bodies(self, desk: Desk) -> None:
        """Retention leaves a body alone while any of its deliveries is still to end."""
        self.bodies = desk.changes.bodies
        if stored := {start.delivery.event_id for start in self.starts} - self.bodies.keys():
            found = await events.bodies(desk.tx, list(stored))
            # If one is missing, fail before the commit, where only its account suffers.
            self.bodies = self.bodies | {event_id: found[event_id] for event_id in stored}
