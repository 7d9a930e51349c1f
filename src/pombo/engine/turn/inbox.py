"""What waits for the next turn: publishes and finished attempts."""

import asyncio
from collections import deque
from collections.abc import Container, Set

from msgspec import Struct

from pombo.domain.outcome import Outcome
from pombo.domain.records import Delivery, Event
from pombo.domain.refusal import Refusal
from pombo.engine.turn.budget import Budget
from pombo.rules.publishing import Publication

# A turn this size takes some 10 ms, which is how long it can keep any other account waiting.
# Its `Budget` holds it near that when events have many deliveries.
TURN_EVENTS = 256
TURN_BYTES = 8 * 1024 * 1024
_TURN_RESULTS = 512
_WORTH_HALVING = 16
_MAX_WAITING = 20_000


class Accepted(Struct, gc=False):
    event: Event
    deliveries: list[Delivery] | None  # None if an earlier turn made them.
    is_new: bool


Answer = Accepted | Refusal


class Waiting(Struct):
    publication: Publication
    answer: asyncio.Future[Answer]
    in_doubt: bool = False  # Its turn failed, but may have committed all the same.

    def tell(self, answer: Answer) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class Finished(Struct, gc=False):
    account_id: str
    delivery: Delivery
    outcome: Outcome


class Inputs(Struct):
    finished: list[Finished] = []
    waiting: list[Waiting] = []

    def __len__(self) -> int:
        return len(self.finished) + len(self.waiting)

    def account_ids(self) -> set[str]:
        return {each.account_id for each in self.finished} | {
            each.publication.account_id for each in self.waiting
        }

    def of(self, account_ids: Container[str]) -> "Inputs":
        return Inputs(
            [each for each in self.finished if each.account_id in account_ids],
            [each for each in self.waiting if each.publication.account_id in account_ids],
        )


def unavailable(why: str) -> Refusal:
    return Refusal("unavailable", f"{why} Try again shortly.", retry_after_s=1)


def _half(waiting: int, last_taken: int) -> int:
    """How many to take, so that busy callers fall into two even groups.

    The database then works for one group while the event loop serves the other. If each turn took
    all that was waiting, the callers would gather in one group, and one core would always be idle.
    """
    return min(waiting, max(_WORTH_HALVING, (waiting + last_taken + 1) // 2))


class Inbox:
    def __init__(self) -> None:
        self.wakeup = asyncio.Event()
        self.closed = False
        self.events_taken = self.bytes_taken = 0  # Since the start.
        self.further_deliveries = 0  # Those that the events made, beyond one for each.
        self._finished: deque[Finished] = deque()
        self._queues: dict[str, deque[Waiting]] = {}
        self._count = 0
        self._last_results = self._last_events = 0

    def __len__(self) -> int:
        return len(self._finished) + self._count

    def count(self, but_not: Set[str]) -> int:
        """How many inputs wait for other accounts than these."""
        if not but_not:
            return len(self)
        results = sum([each.account_id in but_not for each in self._finished])
        events = sum([len(self._queues[each]) for each in self._queues.keys() & but_not])
        return len(self) - results - events

    def admit(self, account_id: str | None) -> None:
        """Refuse a request if the inbox is full. A batch gives None as its account."""
        if self.closed:
            raise unavailable("This node is shutting down.")
        # The second half is kept for accounts with nothing waiting, so a flood cannot fill it.
        crowding = account_id is None or account_id in self._queues
        if self._count >= (_MAX_WAITING // 2 if crowding else _MAX_WAITING):
            raise unavailable("More events are waiting to be stored than this node can hold.")

    def publish(self, publication: Publication) -> asyncio.Future[Answer]:
        waiting = Waiting(publication, asyncio.get_running_loop().create_future())
        self._queues.setdefault(publication.account_id, deque()).append(waiting)
        self._count += 1
        self.wakeup.set()
        return waiting.answer

    def finish(self, finished: Finished) -> None:
        self._finished.append(finished)
        self.wakeup.set()

    def take(self, but_not: Container[str], budget: Budget) -> Inputs:
        """The inputs for one turn. Publishes are taken from the accounts in rotation."""
        results = min(_half(len(self._finished), self._last_results), budget.scaled(_TURN_RESULTS))
        events = min(_half(self._count, self._last_events), budget.scaled(TURN_EVENTS))
        max_bytes = budget.scaled(TURN_BYTES)
        taken = Inputs()
        for _ in range(len(self._finished)):
            if len(taken.finished) == results:
                break
            finished = self._finished.popleft()
            (self._finished if finished.account_id in but_not else taken.finished).append(finished)
        size = 0
        rotation = deque(account_id for account_id in self._queues if account_id not in but_not)
        while rotation and len(taken.waiting) < events and size < max_bytes:
            account_id = rotation.popleft()
            queue = self._queues.pop(account_id)
            taken.waiting.append(waiting := queue.popleft())
            size += len(waiting.publication.data)
            if queue:
                self._queues[account_id] = queue
                rotation.append(account_id)
        self._count -= len(taken.waiting)
        self.events_taken += len(taken.waiting)
        self.bytes_taken += size
        self._last_results, self._last_events = len(taken.finished), len(taken.waiting)
        return taken

    def put_back(self, inputs: Inputs) -> None:
        """These come before anything else that waits, and their accounts lead the rotation."""
        self._finished.extendleft(reversed(inputs.finished))
        if not inputs.waiting:
            return
        leading: dict[str, deque[Waiting]] = {
            each.publication.account_id: deque() for each in inputs.waiting
        }
        self._queues = leading | self._queues
        for waiting in reversed(inputs.waiting):
            self._queues[waiting.publication.account_id].appendleft(waiting)
            self.bytes_taken -= len(waiting.publication.data)
        self._count += len(inputs.waiting)
        self.events_taken -= len(inputs.waiting)

    def refuse_all(self, refusal: Refusal) -> None:
        for queue in self._queues.values():
            for waiting in queue:
                waiting.tell(refusal)
        self._queues, self._count = {}, 0
