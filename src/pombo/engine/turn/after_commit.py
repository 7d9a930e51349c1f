"""What follows a commit: starting its attempts and answering its publishers."""

import asyncio
from collections.abc import Callable
from functools import partial

from pombo.engine.turn.in_flight import AttemptsInFlight
from pombo.engine.turn.turn import Turn

_LONGEST_HOLD_S = 0.01
_FEW_STARTS = 32  # About a millisecond's work.


class AfterCommit:
    """Under load it is held until the next turn writes.

    Done at once, it would keep that turn from reaching the database, and then leave the event loop
    idle while the database works. Held, the two run side by side, each on a core.

    A few attempts are never held: they delay the next turn less than it would delay them.
    """

    def __init__(self, in_flight: AttemptsInFlight) -> None:
        self._in_flight = in_flight
        self._held: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, turn: Turn, monotonic_s: float, hold: bool) -> None:
        if len(turn.starts) <= _FEW_STARTS:
            self._launch(turn, monotonic_s)
        else:
            self._held.append(partial(self._launch, turn, monotonic_s))
        self._held.append(partial(_answer, turn))
        if not hold:
            self.release()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_HOLD_S, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        for step in held:
            step()

    def _launch(self, turn: Turn, monotonic_s: float) -> None:
        for start in turn.starts:
            self._in_flight.launch(start, turn.bodies[start.delivery.event_id], monotonic_s)


def _answer(turn: Turn) -> None:
    for waiting, answer in turn.answers:
        waiting.tell(answer)
