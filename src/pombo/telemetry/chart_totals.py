"""Saving the figures for the console's charts.

A counter row in the turn would make all nodes wait for each other. So each node adds what its
counters have gained to the table now and then, and a crash loses a few seconds of them.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from pombo.domain.times import MINUTE, SECOND
from pombo.rules.locked_account import ending
from pombo.store import Store, Unavailable, accounts
from pombo.store.history import losses, overview
from pombo.store.polling import poll
from pombo.telemetry.counters import ATTEMPTS, PUBLISHED, UNDELIVERED, Counters

# The names of the totals. The table also counts failed deliveries, under the name of each reason.
EVENTS, SUCCEEDED, FAILED = "events", "attempts_succeeded", "attempts_failed"
PEAKS = BACKLOG, OVERDUE_S = "backlog", "overdue_s"

_FLUSH_S = 5
_LAST_FLUSH_S = 2


class ChartTotals:
    def __init__(self, store: Store, counters: Counters) -> None:
        self._store = store
        self._counters = counters
        self._saved = self._counts()

    def _counts(self) -> Counter[str]:
        row = list(map(int, self._counters.own()))
        counts = Counter({EVENTS: row[PUBLISHED]})
        for result, cell in ATTEMPTS.items():
            counts[SUCCEEDED if result == "success" else FAILED] += row[cell]
        for reason, cell in UNDELIVERED.items():
            if ending(reason) == "failed":
                counts[reason] = row[cell]
        return counts

    async def run(self) -> None:
        try:
            await poll(self.flush, _FLUSH_S, "saving the console's totals failed")
        except asyncio.CancelledError:
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self.flush(), _LAST_FLUSH_S)
            raise

    async def flush(self) -> None:
        """Add the counts since the last flush to this minute's totals. An idle node writes none."""
        async with self._store.read() as tx:
            backlog, due_at = await accounts.backlog(tx)
        counts = self._counts()
        # A write that reports a failure may still have committed. Its counts are therefore not
        # tried again: losing a few is better than counting them twice.
        gains, self._saved = counts - self._saved, counts
        lost = self._counters.losses.take()
        if backlog or gains or lost:
            minute, overdue_s = tx.now - tx.now % MINUTE, (tx.now - (due_at or tx.now)) // SECOND
            async with self._store.write() as tx:
                await overview.add_totals(tx, minute, gains)
                await overview.raise_peaks(tx, minute, {BACKLOG: backlog, OVERDUE_S: overdue_s})
                await losses.add(tx, lost)
