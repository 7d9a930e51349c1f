"""Recovering many endpoints to the end, as fast as their accounts' backlogs and rates allow."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pombo.cli.output import warn
from pombo.cli.parallel import by_account
from pombo.rules.refusal import Refusal
from pombo.rules.resending import recover_room

if TYPE_CHECKING:
    from pombo.client import Pombo

_DRAIN_S = 2


class Tally(Struct):
    account: str
    endpoint: str
    queued: int
    remaining: int


class Recovering:
    """Its clock counts only its own waits, so that a slow server is not taken for a stall."""

    def __init__(self, pombo: Pombo, recovery: dict[str, Any], patience_s: float) -> None:
        self._pombo, self._recovery, self._patience_s = pombo, recovery, patience_s
        self.failed = 0
        self._now_s = 0
        # By account.
        self._due_s: dict[str, int] = {}
        self._moved_s: dict[str, int] = {}
        self._least_backlog: dict[str, int] = {}
        # By endpoint: how many it had missed just before its latest resends.
        self._missed: dict[str, int] = {}

    def count(self, account: str, endpoint: str) -> int:
        return self._pombo.recover(account, endpoint, dry_run=True, **self._recovery).remaining

    def run(self, tallies: list[Tally], advance: Callable[[int], None]) -> None:
        """Keeps the tallies up to date. `advance` is given each number of events queued."""
        while tallies:
            due = [each for each in tallies if self._due_s.get(each.account, 0) <= self._now_s]
            stopped = set()
            for tally, result in by_account(due, lambda each: each.account, self._step):
                wait_s = _DRAIN_S
                if isinstance(result, int):
                    advance(result)
                elif result.code == "rate_limited":
                    wait_s = result.retry_after_s or wait_s
                else:
                    stopped.add(tally.endpoint)
                    self._fail(tally, f"{result.detail} ({result.code})")
                later_s = max(self._due_s.get(tally.account, 0), self._now_s + wait_s)
                self._due_s[tally.account] = later_s
            tallies = [each for each in tallies if each.remaining and each.endpoint not in stopped]
            for tally in filter(self._stalled, tallies):
                self._fail(tally, "Its account's backlog or rate of resends left no room in time.")
            if tallies := [each for each in tallies if not self._stalled(each)]:
                next_s = min(self._due_s[each.account] for each in tallies)
                time.sleep(next_s - self._now_s)
                self._now_s = next_s

    def _step(self, tally: Tally) -> int:
        if not self._has_room(tally.account):
            return 0
        if tally.endpoint in self._missed:
            # A resend that fails is missed again, and being oldest would be sent again for ever.
            tally.remaining = self.count(tally.account, tally.endpoint)
            if tally.remaining >= self._missed[tally.endpoint]:
                raise Refusal("not_resendable", "Its deliveries fail as fast as they are resent.")
        result = self._pombo.recover(tally.account, tally.endpoint, **self._recovery)
        tally.queued += result.queued
        tally.remaining = result.remaining
        if result.queued:
            self._missed[tally.endpoint] = result.queued + result.remaining
            self._moved_s[tally.account] = self._now_s
        return result.queued

    def _has_room(self, account_id: str) -> bool:
        """A recover that queues nothing would still use up the customer's rate of resends."""
        account = self._pombo.get_account(account_id)
        backlog = account.usage.backlog
        if backlog < self._least_backlog.setdefault(account_id, backlog):
            self._least_backlog[account_id], self._moved_s[account_id] = backlog, self._now_s
        limit = self._pombo.get_policy(account.policy).max_backlog
        return limit is None or recover_room(backlog, limit) > 0

    def _stalled(self, tally: Tally) -> bool:
        return self._now_s - self._moved_s.get(tally.account, 0) >= self._patience_s

    def _fail(self, tally: Tally, why: str) -> None:
        self.failed += 1
        warn(f"{tally.account} {tally.endpoint}: {why}")
