"""Reading one page of a list in either direction, with a bound on the rows that it examines.

Each item of a list has a *place*: a unique number by which the list is ordered. A filter that no
index covers could make a page read a whole history. So a scan stops after `MAX_EXAMINED` rows,
and says at which place, for the next page to go on from.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pombo.domain.times import NEVER
from pombo.store.driver import Row, Transaction

MAX_EXAMINED = 1000

T = TypeVar("T")
U = TypeVar("U")

Condition = tuple[Any, ...]  # SQL with a ? for each value, and then the values.


class Window(Struct, frozen=True):
    """The first `limit` items whose places lie strictly between `low` and `high`."""

    limit: int
    ascending: bool
    low: int = -1
    high: int = NEVER

    def within(self, low: int = -1, high: int = NEVER) -> "Window":
        return replace(self, low=max(self.low, low), high=min(self.high, high))

    def pick(self, items: Iterable[tuple[int, T]]) -> "Found[T]":
        """The page of items that are in memory, each with its place."""
        inside = [item for item in items if self.low < item[0] < self.high]
        inside.sort(key=lambda item: item[0], reverse=not self.ascending)
        page = inside[: self.limit]
        return Found(page, page[-1][0] if len(inside) > self.limit else None)

    def merge(self, parts: Sequence["Found[T]"]) -> "Found[T]":
        """The page of a list that is made of several. It goes no further than any was read."""
        items = [item for part in parts for item in part.items]
        stops = [part.stopped_at for part in parts if part.stopped_at is not None]
        if not stops:
            return self.pick(items)
        stop = min(stops) if self.ascending else max(stops)
        found = self.up_to(stop).pick(items)
        return found if found.stopped_at is not None else Found(found.items, stop)

    def up_to(self, place: int) -> "Window":
        """The part of the window that is read up to and including this place."""
        return self.within(high=place + 1) if self.ascending else self.within(low=place - 1)


class Found(Struct, Generic[T]):
    """Items with their places, in the order they were read."""

    items: list[tuple[int, T]]
    stopped_at: int | None  # The place after which to go on. None at the end of the list.

    @property
    def values(self) -> list[T]:
        return [value for _, value in self.items]

    def with_values(self, values: Iterable[U]) -> "Found[U]":
        places = (place for place, _ in self.items)
        return Found(list(zip(places, values, strict=True)), self.stopped_at)


class Source(Struct):
    """Rows that an index finds by `conditions`, and gives in the order of `place`."""

    table: str
    place: str
    conditions: list[Condition]
    leading: str | None = None  # A column to name first in ORDER BY, to steer the planner.


def all_of(conditions: Sequence[Condition]) -> Condition:
    values = [value for condition in conditions for value in condition[1:]]
    return " AND ".join(condition[0] for condition in conditions), *values


def has_row(table: str, conditions: Sequence[Condition]) -> Condition:
    """Not written as EXISTS, which PostgreSQL may answer by reading the whole table."""
    sql, *values = all_of(conditions)
    return f"(SELECT 1 FROM {table} WHERE {sql} LIMIT 1) IS NOT NULL", *values


async def scan(
    tx: Transaction, window: Window, source: Source, columns: str, filters: Sequence[Condition]
) -> Found[Row]:
    """The columns of the source's rows that pass the filters."""
    edge = await _select(tx, window, source, source.place, [], f"1 OFFSET {MAX_EXAMINED}")
    if edge:
        window = window.up_to(edge[0][0])
    limit = str(window.limit + 1)
    rows = await _select(tx, window, source, f"{source.place}, {columns}", filters, limit)
    found: Found[Row] = window.pick((row[0], tuple(row)[1:]) for row in rows)
    return Found(found.items, edge[0][0]) if edge and found.stopped_at is None else found


async def _select(
    tx: Transaction,
    window: Window,
    source: Source,
    columns: str,
    filters: Sequence[Condition],
    limit: str,
) -> Sequence[Row]:
    direction = "ASC" if window.ascending else "DESC"
    order = ", ".join(f"{name} {direction}" for name in (source.leading, source.place) if name)
    inside = f"{source.place} > ? AND {source.place} < ?", window.low, window.high
    where, *values = all_of([*source.conditions, inside, *filters])
    numbers = count(1)
    where = re.sub(r"\?", lambda _: f"${next(numbers)}", where)
    sql = f"SELECT {columns} FROM {source.table} WHERE {where} ORDER BY {order} LIMIT {limit}"
    return await tx.fetch(sql, *values)
