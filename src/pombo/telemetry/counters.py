"""Counting what a node does, cheaply enough to do it for every event.

A node's counts are one row of numbers that only it writes. The workers of one `pombo serve` keep
their rows in shared memory, so any of them can report the sum without a lock.
"""

import time
from bisect import bisect_left
from collections.abc import MutableSequence, Sequence
from itertools import count
from typing import get_args

from pombo.domain.ids import event_time
from pombo.domain.times import SECOND
from pombo.models import AttemptError, Reason
from pombo.rules.locked_account import Changes
from pombo.telemetry.losses import LossCounter

Row = MutableSequence[float]

_next_cell = count().__next__


class Histogram:
    def __init__(self, *bounds_s: float) -> None:
        self.bounds_s = bounds_s
        self.buckets = [_next_cell() for _ in range(len(bounds_s) + 1)]
        self.sum = _next_cell()

    def add(self, row: Row, seconds: float, times: int = 1) -> None:
        row[self.buckets[bisect_left(self.bounds_s, seconds)]] += times
        row[self.sum] += seconds * times


_BY_STATUS_CLASS = {2: "success", 3: "http_3xx", 4: "http_4xx", 5: "http_5xx"}
_BRIEF_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)

# Each of these is the index of a count within a row.
PUBLISHED = _next_cell()
ATTEMPTS = {
    result: _next_cell()
    for result in (*_BY_STATUS_CLASS.values(), "http_other", *get_args(AttemptError))
}
UNDELIVERED = {reason: _next_cell() for reason in get_args(Reason)}
FIRST_ATTEMPT = Histogram(*_BRIEF_S, 15, 60, 300, 3600)
TURN = Histogram(*_BRIEF_S)
ROW_LENGTH = _next_cell()


class Counters:
    def __init__(self) -> None:
        self._row: Row = [0.0] * ROW_LENGTH
        self._rows: Sequence[Row] = [self._row]
        self.losses = LossCounter()

    def share(self, rows: Sequence[Row], own: int) -> None:
        """Count in `rows[own]`, and report the sum of all rows.

        A worker that replaces another takes over its row, so that no total ever falls.
        """
        self._rows, self._row = rows, rows[own]

    def own(self) -> list[float]:
        return list(self._row)

    def totals(self) -> list[float]:
        return list(map(sum, zip(*self._rows, strict=True)))

    def count_turn(self, seconds: float) -> None:
        TURN.add(self._row, seconds)

    def count_changes(self, changes: Changes) -> None:
        row, tests = self._row, 0
        for delivery in changes.created:
            tests += delivery.trigger == "test"
        row[PUBLISHED] += len(changes.events) - tests

        any_undelivered = False
        for delivery in changes.created + changes.updated:
            if delivery.reason and delivery.trigger != "test":
                row[UNDELIVERED[delivery.reason]] += 1
                any_undelivered = True
        if any_undelivered:
            self.losses.count(changes)

        answers: dict[str | int | None, int] = {}
        for each in changes.recorded:
            answer = each.attempt.error or each.attempt.status_code
            answers[answer] = answers.get(answer, 0) + 1
        for said, times in answers.items():
            row[ATTEMPTS[_result(said)]] += times

        # The delay is measured from the time in the event's id, which is when the publish arrived,
        # so that it includes the wait for a turn and the commit.
        arrivals: dict[int, int] = {}
        for delivery in changes.started:
            if not delivery.attempt_count and delivery.trigger == "event":
                arrived = event_time(delivery.event_id)
                arrivals[arrived] = arrivals.get(arrived, 0) + 1
        now_s = time.time()
        for arrived, times in arrivals.items():
            FIRST_ATTEMPT.add(row, max(0, now_s - arrived / SECOND), times)


def _result(answer: str | int | None) -> str:
    if isinstance(answer, str):
        return answer
    return _BY_STATUS_CLASS.get((answer or 200) // 100, "http_other")  # No status is a success.
