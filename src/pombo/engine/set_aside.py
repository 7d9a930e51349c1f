"""The accounts that this node cannot serve, and keeps out of the turns that it runs for others.

This is kept in memory and not in the database, because another node may be able to serve them.
The loop gives each of them a turn of its own now and then, and takes it back once one succeeds.
"""

from collections.abc import KeysView

import structlog
from msgspec import Struct

from pombo.domain.refusal import Refusal
from pombo.domain.times import MILLISECOND, SECOND
from pombo.domain.unservable import Cause, Unservable
from pombo.engine.turn.inbox import Finished, Inputs

# This is less than a lease's margin, so that held results are recorded before a repaired account's
# leases are taken over.
_RETRY_PAUSE = 2 * SECOND
_PAUSE_FOR_EACH = 20 * MILLISECOND  # So the node tries at most 50 accounts a second.

log = structlog.get_logger()


class _Entry(Struct):
    cause: Cause
    refusal: Refusal
    retry_at: int = 0
    finished: list[Finished] = []  # No attempt starts meanwhile, so this does not grow for ever.


class RetentionStarts(Struct):
    """Retention cannot delete the unfinished events of an account that is set aside.

    Those events would soon fill every batch, so batches start at these times, which are after them.
    """

    bodies: int = 0
    events: int = 0


class SetAside:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}  # In the order in which they are to be tried.
        self.retention_starts = RetentionStarts()

    @property
    def account_ids(self) -> KeysView[str]:
        return self._entries.keys()

    def causes(self) -> dict[str, Cause]:
        return {account_id: entry.cause for account_id, entry in self._entries.items()}

    def add(self, error: Unservable) -> None:
        """Log an account when it is first set aside, and again only if the cause changes."""
        entry = self._entries.get(error.account_id)
        if entry is None or entry.cause != error.cause:
            log.error(
                "account set aside", account=error.account_id, cause=error.cause, why=error.why
            )
        if entry is None:
            self._entries[error.account_id] = _Entry(error.cause, error.copy())
        else:
            entry.cause, entry.refusal = error.cause, error.copy()

    def remove(self, account_id: str) -> None:
        if self._entries.pop(account_id, None):
            self.retention_starts = RetentionStarts()
            log.info("account is no longer set aside", account=account_id)

    def turn_away(self, inputs: Inputs) -> Inputs:
        """Refuse these accounts' publishes and hold their results. Return the other inputs."""
        if not self._entries:
            return inputs
        for finished in inputs.finished:
            if entry := self._entries.get(finished.account_id):
                entry.finished.append(finished)
        for waiting in inputs.waiting:
            if entry := self._entries.get(waiting.publication.account_id):
                waiting.tell(entry.refusal)
        return inputs.of(inputs.account_ids() - self._entries.keys())

    def next_to_try(self, now: int) -> str | None:
        for account_id, entry in self._entries.items():
            return account_id if entry.retry_at <= now else None
        return None

    def begin_try(self, account_id: str, now: int) -> Inputs:
        """Send the account to the back of the order, and hand over the results held for it."""
        entry = self._entries[account_id] = self._entries.pop(account_id)
        entry.retry_at = now + _RETRY_PAUSE + _PAUSE_FOR_EACH * len(self._entries)
        held, entry.finished = entry.finished, []
        return Inputs(held)
