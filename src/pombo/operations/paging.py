"""Lists: newest first, continued by a cursor that is the last item's place in the order."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from msgspec import Meta

from pombo.domain.refusal import invalid
from pombo.domain.times import NEVER, from_datetime
from pombo.models import MAX_PAGE, Input, Page, Time

R = TypeVar("R")
T = TypeVar("T")


class Paging(Input):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50
    cursor: str | None = None

    def place(self, parts: int) -> list[int]:
        """The numbers in the cursor, which say where the previous page ended."""
        if self.cursor is None:
            return [NEVER] * parts
        if not re.fullmatch("-".join(["[0-9a-f]{1,15}"] * parts), self.cursor):
            raise invalid("cursor", "give the `next_cursor` of the page before, as it was.")
        return [int(part, 16) for part in self.cursor.split("-")]

    def before(self) -> int:
        return self.place(1)[0]

    def page(
        self, rows: Sequence[R], place: Callable[[R], Sequence[int]], view: Callable[[R], T]
    ) -> Page[T]:
        """Make a page from up to `limit` + 1 rows. An extra row means that there are more."""
        shown = rows[: self.limit]
        more = len(rows) > self.limit
        cursor = "-".join(f"{part:x}" for part in place(shown[-1])) if more else None
        return Page(list(map(view, shown)), cursor)

    def page_by_rank(self, rows: Sequence[T]) -> Page[T]:
        """Cut a page from a whole list that has no order in time. The cursor is a position."""
        first = self.before() if self.cursor else 0
        end = first + self.limit
        return Page(list(rows[first:end]), f"{end:x}" if len(rows) > end else None)


class TimedPaging(Paging):
    """Lists what happened at or after `since`, and before `until`."""

    since: Time | None = None
    until: Time | None = None

    def times(self) -> tuple[int, int]:
        return time_range(self.since, self.until)


def time_range(since: Time | None, until: Time | None) -> tuple[int, int]:
    return from_datetime(since) if since else 0, from_datetime(until) if until else NEVER
