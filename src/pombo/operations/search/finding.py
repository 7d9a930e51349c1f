"""Searching one account's events, and finding an id or a tag in any account."""

from msgspec.structs import asdict, replace

from pombo import models
from pombo.domain.ids import event_id_in
from pombo.domain.records import Account, Event
from pombo.domain.refusal import invalid
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.operations import views
from pombo.operations.paging import Paging, TimedPaging
from pombo.operations.search.scan import Filters, Scan
from pombo.operations.search.viewer import PLATFORM, Viewer
from pombo.store import accounts
from pombo.store.history import events, search

# One page stops after looking at this much, even if it has found nothing.
_PAGE_EVENTS = 10_000
_PAGE_BYTES = 16 * 1024 * 1024
_STEP_EVENTS = 125


class EventQuery(TimedPaging):
    q: models.Label | None = None
    tag: models.Tag | None = None
    type: models.TypePattern | None = None
    environment: models.Label | None = None
    idempotency_key: models.Label | None = None
    contains: models.Label | None = None


class FindQuery(Paging, kw_only=True):
    q: models.Label


async def search_events(
    engine: Engine, account_id: str, query: EventQuery, viewer: Viewer = PLATFORM
) -> models.EventPage:
    async with engine.reading(account_id) as (_, account):
        pass
    if query.environment and not viewer.sees(query.environment):
        return models.EventPage([], None)
    environment = query.environment or viewer.environment
    filters = Filters(
        None, query.idempotency_key, query.tag, query.type, environment, query.contains
    )
    matched = None
    if query.q is not None:
        matched, filters = await _interpret(engine, account, query, filters, viewer)
    since, until = query.times()
    times = since, min(until, query.before())
    found, reached = await _read_page(engine, account, filters, times, query.limit)
    return models.EventPage(
        list(map(viewer.event, found)),
        None if reached is None else f"{reached:x}",
        None if reached is None else to_datetime(reached),
        matched,
    )


async def _interpret(
    engine: Engine, account: Account, query: EventQuery, filters: Filters, viewer: Viewer
) -> tuple[models.Matched, Filters]:
    """Decide what `q` is. The cursor plays no part, so every page of a search decides alike."""
    text = (query.q or "").strip()
    if not text or filters.contains:
        raise invalid("q", "give some text, and leave out `contains`.")
    if event_id := event_id_in(text):
        return "id", replace(filters, event_id=event_id)
    guesses: dict[models.Matched, Filters] = {}
    if not filters.tag:
        guesses["tag"] = replace(filters, tag=text)
    if not (filters.idempotency_key or viewer.is_customer):
        guesses["idempotency_key"] = replace(filters, idempotency_key=text)
    for matched, guess in guesses.items():
        found, reached = await _read_page(engine, account, guess, query.times(), limit=1)
        if found or reached:
            return matched, guess
    return "text", replace(filters, contains=text)


async def _read_page(
    engine: Engine, account: Account, filters: Filters, times: tuple[int, int], limit: int
) -> tuple[list[Event], int | None]:
    """The events, and the time before which the search can go on, unless it has finished."""
    scan = Scan(engine.settings.retention, account, filters, times)
    found: list[Event] = []
    if not filters.contains:  # One step through an index usually fills the page.
        async with engine.store.read() as tx:
            found += [event for event, _ in await scan.step(tx, limit + 1)]
    while len(found) <= limit and not scan.finished:
        if scan.events_read >= _PAGE_EVENTS or scan.bytes_read >= _PAGE_BYTES:
            return found, scan.until
        async with engine.read_in_background() as tx:
            found += [event for event, _ in await scan.step(tx, _STEP_EVENTS)]
    return found[:limit], found[limit - 1].created_at if len(found) > limit else None


async def find_events(engine: Engine, query: FindQuery) -> models.Page[models.FoundEvent]:
    """The event that an id names or the events with a tag, in any account, grouped by account."""
    text = query.q.strip()
    async with engine.store.read() as tx:
        if event_id := event_id_in(text):
            rows = await events.with_ids(tx, [event_id])
        else:
            rows = await search.with_tag_anywhere(tx, text, query.place(2), query.limit + 1)
        owners = await accounts.with_keys(tx, list({row.account for row in rows}))
    page = query.page(rows, lambda row: [row.account, row.created_at], lambda row: row)
    since = engine.settings.retention.history_since(tx.now)
    found = [
        models.FoundEvent(**asdict(views.event(row)), account=owners[row.account].id)
        for row in page.data
        if row.account in owners and row.created_at >= since
    ]
    return models.Page(found, page.next_cursor)
