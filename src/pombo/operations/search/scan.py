"""Reading one account's events backwards in time, in short steps.

Each step takes candidates from the narrowest index that the filters allow, and applies the other
filters to them. A step's work is bounded, so the caller decides how long a search may go on.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from pombo.config.settings import Retention
from pombo.domain import envelopes
from pombo.domain.matching import TypePatterns
from pombo.domain.records import Account, Event
from pombo.store import Transaction
from pombo.store.history import events, search

_STEP_BYTES = 128 * 1024  # Of bodies. A step reads one body even if it is larger.


class Filters(Struct, frozen=True):
    event_id: str | None = None
    idempotency_key: str | None = None
    tag: str | None = None
    type: str | None = None  # A name, or a prefix that ends in `*`.
    environment: str | None = None
    contains: str | None = None


class Scan:
    def __init__(
        self, retention: Retention, account: Account, filters: Filters, times: tuple[int, int]
    ) -> None:
        self._retention, self._account, self._filters = retention, account, filters
        self._types = TypePatterns([filters.type or "*"])
        # `until` moves back with each step: every event from then on has been looked at.
        self._since, self.until = times
        self.events_read = self.bytes_read = 0

    @property
    def finished(self) -> bool:
        return self.until <= self._since

    async def step(
        self, tx: Transaction, size: int, with_bodies: bool = False
    ) -> list[tuple[Event, bytes | None]]:
        """Look at up to `size` more events. Return those that match, newest first."""
        text, retention = self._filters.contains, self._retention
        kept_since = retention.bodies_since(tx.now) if text else retention.history_since(tx.now)
        self._since = max(self._since, kept_since)
        if self.finished:
            return []
        candidates, self.until = await self._candidates(tx, size)
        self.events_read += len(candidates)
        matching = list(filter(self._passes, candidates))
        if not (text or with_bodies):
            return [(event, None) for event in matching]
        found = await self._add_bodies(tx, matching)
        if not text:
            return found
        folded = text.casefold()
        return [(event, body) for event, body in found if body and _holds(body, folded)]

    async def _candidates(self, tx: Transaction, size: int) -> tuple[list[Event], int]:
        """The next events that may match, and the time from which none was left out."""
        key, filters, times = self._account.key, self._filters, (self._since, self.until)
        if filters.event_id or filters.idempotency_key:
            if filters.event_id:
                rows = await events.with_ids(tx, [filters.event_id])
            else:
                wanted = self._account.id, filters.idempotency_key or ""
                rows = await events.with_keys(tx, [wanted])
            in_range = [e for e in rows if e.account == key and e.created_at in range(*times)]
            return in_range, self._since
        if filters.tag:
            rows = await search.with_tag(tx, filters.tag, key, *times, size)
        else:
            if filters.type or filters.environment:
                kind = filters.type or "*", filters.environment
                if (names := await search.type_names(tx, key, *kind)) is not None:
                    return await search.of_types(tx, key, names, *kind, times, size)
            rows = await events.page(tx, key, *times, size)
        return rows, rows[-1].created_at if len(rows) == size else self._since

    def _passes(self, event: Event) -> bool:
        filters = self._filters
        return (
            filters.environment in (None, event.environment)
            and filters.idempotency_key in (None, event.idempotency_key)
            and filters.tag in (None, *event.tag_names)
            and self._types.match(event.type)
        )

    async def _add_bodies(
        self, tx: Transaction, found: list[Event]
    ) -> list[tuple[Event, bytes | None]]:
        """Events whose bodies do not fit in this step are left for the next."""
        kept_since = self._retention.bodies_since(tx.now)
        sizes = await search.body_sizes(tx, [e.id for e in found if e.created_at >= kept_since])
        total = 0
        for count, event in enumerate(found):
            if total >= _STEP_BYTES:
                self.events_read -= len(found) - count
                self.until, found = event.created_at + 1, found[:count]
                break
            total += sizes.get(event.id, 0)
        self.bytes_read += total
        bodies = await events.bodies(tx, [event.id for event in found if event.id in sizes])
        return [(event, bodies.get(event.id)) for event in found]


def _holds(body: bytes, folded_text: str) -> bool:
    """Whether a body has the text, in any letter case, and however its JSON escapes it."""
    if folded_text in body.decode(errors="replace").casefold():
        return True
    if b"\\" not in body:
        return False
    with suppress(msgspec.DecodeError, RecursionError):
        # This writes every character as itself, except those that JSON must escape.
        plain = msgspec.json.encode(envelopes.parse(body)).decode().casefold()
        return msgspec.json.encode(folded_text).decode()[1:-1] in plain
    return False
