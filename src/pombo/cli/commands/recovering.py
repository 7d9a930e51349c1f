"""Recovering many endpoints to the end, as fast as their accounts' backlogs and rates allow."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from pombo.cli.output import warn
from pombo.cli.parallel import by_account
from pombo.domain.refusal import Refusal
from pombo.models import MAX_REMAINING
from pombo.rules.resending import recover_room

if TYPE_CHECKING:
    from pombo.client import Pombo

_DRAIN_S = 2


class Tally(Struct):
    account: str
    endpoint: str
    queued: int
    remaining: int


class _Round(Struct):
    """One recover call: how many events it queued, and between which times they were published."""

    queued: int
    since: datetime
    until: datetime


class Recovering:
    """Calls recover for each endpoint until nothing remains, or the endpoint stalls.

    Time is counted only while this class sleeps, so that a slow server is not taken for a stall.
    """

    def __init__(self, pombo: Pombo, recovery: dict[str, Any], patience_s: float) -> None:
        self._pombo, self._recovery, self._patience_s = pombo, recovery, patience_s
        self.failed = 0
        self._now_s = 0
        # By account.
        self._due_s: dict[str, int] = {}
        self._moved_s: dict[str, int] = {}
        self._least_backlog: dict[str, int] = {}
        # For each endpoint, the latest round that queued anything.
        self._rounds: dict[str, _Round] = {}

    def count(self, account: str, endpoint: str, **narrower: datetime) -> int:
        recovery: dict[str, Any] = self._recovery | narrower
        return self._pombo.recover(account, endpoint, dry_run=True, **recovery).remaining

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
        since = self._resume_at(tally)
        recovery: dict[str, Any] = self._recovery | {"since": since}
        result = self._pombo.recover(tally.account, tally.endpoint, **recovery)
        tally.queued += result.queued
        if result.remaining < MAX_REMAINING:
            tally.remaining = result.remaining
        else:  # The server stopped counting at its limit, so subtract from our own full count.
            tally.remaining = max(MAX_REMAINING, tally.remaining - result.queued)
        if result.queued:
            self._moved_s[tally.account] = self._now_s
            if result.next_since:
                self._rounds[tally.endpoint] = _Round(result.queued, since, result.next_since)
        return result.queued

    def _resume_at(self, tally: Tally) -> datetime:
        """The next call's `since`: the last round's end, or its start if some resends failed."""
        if (last := self._rounds.get(tally.endpoint)) is None:
            since: datetime = self._recovery["since"]
            return since
        failed = self.count(tally.account, tally.endpoint, since=last.since, until=last.until)
        # Every resend failed. These events are the oldest, so going back for them would resend them
        # for ever and never reach the rest.
        if failed >= last.queued:
            tally.remaining += failed
            raise Refusal("not_resendable", "Its deliveries fail as fast as they are resent.")
        return last.since if failed else last.until

    def _has_room(self, account_id: str) -> bool:
        """Whether the backlog has space. Asked first, as even an empty recover uses up the rate."""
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
