"""The connections that are open and not in use."""

import os
import select
import time
from collections import deque
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

# Well under the time after which servers and gateways close an idle connection, so that a request
# is not written to one just as it is being closed.
_IDLE_S = 5


class Connection(Protocol):
    def fileno(self) -> int:
        """Negative for a connection that cannot be used again."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Pool(Generic[C]):
    """Threads can share it with no lock, because each step on a deque is atomic."""

    def __init__(self) -> None:
        self._idle: deque[tuple[C, float]] = deque()
        self._process = os.getpid()
        self._closed = False

    def take(self) -> C | None:
        """The connection that was used last, if the server has not closed it."""
        if self._closed:
            raise RuntimeError("The client has been closed.")
        if self._process != os.getpid():  # After a fork, they are still the parent's.
            self.forget()
        with suppress(IndexError):
            while self._idle[0][1] < time.monotonic():
                self._idle.popleft()[0].close()
            while True:
                connection, _ = self._idle.pop()
                if _is_quiet(connection.fileno()):
                    return connection
                connection.close()
        return None

    def release(self, connection: C, reusable: bool) -> None:
        if reusable and not self._closed:
            self._idle.append((connection, time.monotonic() + _IDLE_S))
        else:
            connection.close()

    def forget(self) -> None:
        """Let go of connections that belong to another process or event loop."""
        self._idle, self._process = deque(), os.getpid()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()


def _is_quiet(descriptor: int) -> bool:
    """An idle connection has something to read only if the server is closing it."""
    if descriptor < 0:
        return False
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return not poll.poll(0)
