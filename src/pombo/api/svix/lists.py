"""Svix's lists. `iterator` leads to the next page, and `prevIterator` to the one before."""

import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from pombo import models
from pombo.api.svix.reading import Names, Query
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.times import NEVER, from_datetime
from pombo.store.svix.history import EventFilter
from pombo.store.svix.scanning import Found, Window

T = TypeVar("T")

# An iterator holds a place and not an id, so that it still works if its item has been deleted.
_PLACE = re.compile(r"iter_([0-9a-f]{1,15})")


class Page(Struct, rename="camel", omit_defaults=True):
    data: list[Any]
    iterator: str | None
    done: bool
    prev_iterator: str | None = None


class Listing(Query):
    limit: Annotated[int, Meta(ge=1, le=250)] = 50
    iterator: Annotated[str, Meta(pattern=r"^[ -~]+\Z")] | None = None
    order: Literal["ascending", "descending"] | None = None

    @property
    def backwards(self) -> bool:
        """Whether the page is read against the list's order, and has to be turned round."""
        return self.iterator is not None and self.iterator.startswith("-")

    @property
    def beyond(self) -> str | None:
        return self.iterator and self.iterator.removeprefix("-")

    def reads_upwards(self, usual_order: str) -> bool:
        return ((self.order or usual_order) == "ascending") != self.backwards

    async def window(
        self, usual_order: str, place_of: Callable[[str], Awaitable[int]] | None = None
    ) -> Window:
        """`place_of` finds an item by its id, which Svix also takes as an iterator."""
        window = Window(self.limit, self.reads_upwards(usual_order))
        if self.beyond is None:
            return window
        place = await _place(self.beyond, place_of)
        return window.within(low=place) if window.ascending else window.within(high=place)

    def page(self, found: Found[T], view: Callable[[T], Any]) -> Page:
        places = [place for place, _ in found.items]
        if found.stopped_at is not None:
            places.append(found.stopped_at)
        marks = [f"iter_{place:x}" for place in places]
        return self.page_of(list(map(view, found.values)), marks, found.stopped_at is None)

    def page_of(self, items: list[Any], marks: list[str], done: bool) -> Page:
        """The items and the iterators that mark how far they reach, in the order they were read."""
        if not marks:
            return Page([], None, done)
        if self.backwards:
            items, marks = items[::-1], marks[::-1]
        return Page(items, marks[-1], done, f"-{marks[0]}")


class History(Listing):
    with_content: bool = True
    before: models.Time | None = None
    after: models.Time | None = None
    channel: models.Channel | None = None
    tag: models.Tag | None = None
    event_types: Names = []

    @property
    def backwards(self) -> bool:
        """With only `after`, Svix gives the oldest items that are after that time."""
        return super().backwards or bool(self.after and not (self.iterator or self.before))

    @property
    def times(self) -> tuple[int, int]:
        after, before = self.after, self.before
        return from_datetime(after) if after else -1, from_datetime(before) if before else NEVER

    @property
    def of_events(self) -> EventFilter:
        return EventFilter(sorted(set(self.event_types)), self.channel, self.tag)


async def _place(mark: str, place_of: Callable[[str], Awaitable[int]] | None) -> int:
    if match := _PLACE.fullmatch(mark):
        return int(match[1], 16)
    try:
        if place_of:
            return await place_of(mark)
    except Refusal as refusal:
        if refusal.code != "not_found":
            raise
    raise invalid("iterator", "give one that a page of this list had, as it was.", "query")
