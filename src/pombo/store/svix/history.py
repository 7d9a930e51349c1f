"""Events, deliveries and attempts, in the lists and with the filters that Svix's API has.

An index of all attempts by endpoint would slow down every delivery. So the usual attempt, a first
one that starts promptly and succeeds, is found through its delivery and listed at that delivery's
place. Only the others have an `endpoint_id`, and are listed at the time they were recorded.
"""

from collections.abc import Sequence

from msgspec import Struct

from pombo.domain.records import PROMPT, Attempt, Delivery, Event
from pombo.domain.times import MILLISECOND, NEVER
from pombo.models import DeliveryState
from pombo.store.columns import columns
from pombo.store.driver import Row, Transaction
from pombo.store.history import search
from pombo.store.history.deliveries import Span
from pombo.store.svix.scanning import Condition, Found, Source, Window, has_row, scan

AttemptKey = tuple[str, int, int]  # The event's id, the delivery's ordinal, the attempt's number.

_MAX_INDEXED_TYPES = 4
_TICKS_AHEAD = 10 * MILLISECOND
_SUCCEEDED = "(a.error IS NULL AND COALESCE(a.status_code, 0) BETWEEN 200 AND 299)"
_KEY = "a.event_id, a.ordinal, a.number"
_OF_DELIVERY = "a.event_id = d.event_id AND a.ordinal = d.ordinal"
# Appending '' keeps the planner to the primary key, and away from the indexes by endpoint.
_IS_LATEST = """(SELECT 1 FROM deliveries later WHERE later.event_id = d.event_id
    AND later.ordinal > d.ordinal AND later.endpoint_id || '' = d.endpoint_id LIMIT 1) IS NULL"""


class EventFilter(Struct, frozen=True):
    types: Sequence[str] = ()
    channel: str | None = None
    tag: str | None = None


class AttemptFilter(Struct, frozen=True):
    succeeded: bool | None = None
    status_class: int | None = None  # 0 for no answer, or 100, 200 and so on.
    after: int = -1  # These two are compared with the attempt's start.
    before: int = NEVER


def _event_conditions(wanted: EventFilter, kept_since: int) -> list[Condition]:
    # These only test rows that were found another way. `+ 0` and `|| ''` keep the planner from
    # choosing an index for them.
    conditions: list[Condition] = [("e.created_at + 0 >= ?", kept_since)]
    if wanted.types:
        conditions.append(("e.type || '' = ANY(?)", list(wanted.types)))
    if wanted.channel:
        listed = "',' || e.channels || ','"
        conditions.append((f"replace({listed}, ?, '') <> {listed}", f",{wanted.channel},"))
    if wanted.tag:
        of_event = "t.tag = ? AND t.account = e.account AND t.created_at = e.created_at"
        conditions.append(has_row("tags t", [(of_event, wanted.tag)]))
    return conditions


def _event_passes(event_id: str, wanted: EventFilter, kept_since: int) -> Condition:
    return has_row("events e", [(f"e.id = {event_id}",), *_event_conditions(wanted, kept_since)])


def _attempt_conditions(wanted: AttemptFilter) -> list[Condition]:
    conditions: list[Condition] = [
        ("a.started_at > ? AND a.started_at < ?", wanted.after, wanted.before)
    ]
    if wanted.succeeded is not None:
        conditions.append((_SUCCEEDED if wanted.succeeded else f"NOT {_SUCCEEDED}",))
    if wanted.status_class is not None:
        conditions.append(("COALESCE(a.status_code, 0) / 100 * 100 = ?", wanted.status_class))
    return conditions


def _stored_as(state: DeliveryState) -> str:
    """Written out as in the partial indexes, which a query cannot use through a parameter."""
    ended = " AND d.state <> 'pending' AND d.state <> 'sending'"
    return f"d.state = '{state}'{'' if state in ('pending', 'sending') else ended}"


def _deliveries(endpoint_id: str, state: DeliveryState, types: Sequence[str]) -> list[Source]:
    """A few types are each read through the index by type, so that a rare one is found at once."""
    in_state = f"d.endpoint_id = ? AND {_stored_as(state)}", endpoint_id
    each: list[list[Condition]] = [[in_state]]
    if 0 < len(types) <= _MAX_INDEXED_TYPES:
        each = [[in_state, ("d.event_type = ?", name)] for name in types]
    return [Source("deliveries d", "d.created_at", conditions) for conditions in each]


async def events(
    tx: Transaction, account_key: int, window: Window, wanted: EventFilter, kept_since: int
) -> Found[Event]:
    filters = _event_conditions(wanted, kept_since)
    if wanted.tag:
        source = Source(
            "tags", "created_at", [("tag = ? AND account = ?", wanted.tag, account_key)]
        )
        same_event = ("e.account = tags.account AND e.created_at = tags.created_at",)
        found = await scan(
            tx, window, source, "account, created_at", [has_row("events e", [same_event, *filters])]
        )
        return found.with_values(await search.at_places(tx, found.values))
    if 0 < len(wanted.types) <= _MAX_INDEXED_TYPES and not (window.ascending or wanted.channel):
        return window.merge(
            [await _of_type(tx, account_key, window, each) for each in wanted.types]
        )
    # A list of one account, for the reason given in `events.page`.
    source = Source(
        "events e", "e.created_at", [("e.account = ANY(?)", [account_key])], "e.account"
    )
    found = await scan(tx, window, source, columns(Event, "e"), filters)
    return found.with_values(Event(*row) for row in found.values)


async def _of_type(tx: Transaction, account_key: int, window: Window, name: str) -> Found[Event]:
    """Through the index by type, which can only be read from the newest event back."""
    since = window.low + 1
    names = await search.type_names(tx, account_key, name, None) or []
    rows, reached = await search.of_types(
        tx, account_key, names, name, None, (since, window.high), window.limit + 1
    )
    found = window.pick((event.created_at, event) for event in rows)
    return Found(found.items, reached) if found.stopped_at is None and reached > since else found


async def latest_deliveries(
    tx: Transaction,
    endpoint_id: str,
    window: Window,
    spans: Sequence[Span],
    wanted: EventFilter,
    kept_since: int,
    attempted: bool | None,
) -> Found[Delivery]:
    """Each event's latest delivery, if that is in a span. `attempted` narrows the pending ones."""
    parts = []
    for state, since, until in spans:
        filters = [_event_passes("d.event_id", wanted, kept_since), (_IS_LATEST,)]
        if state == "pending" and attempted is not None:
            filters.insert(0, (f"d.attempt_count {'>' if attempted else '='} 0",))
        inside = window.within(since - 1, until)
        for source in _deliveries(endpoint_id, state, wanted.types):
            parts.append(await scan(tx, inside, source, columns(Delivery, "d"), filters))
    found = window.merge(parts)
    return found.with_values(Delivery(*row) for row in found.values)


async def attempts_of_endpoint(
    tx: Transaction,
    endpoint_id: str,
    window: Window,
    wanted: AttemptFilter,
    of_events: EventFilter,
    kept_since: int,
    longest_attempt: int,
) -> Found[Row]:
    """The attempts' keys."""
    conditions = _attempt_conditions(wanted)
    source = Source("attempts a", "a.recorded_at", [("a.endpoint_id = ?", endpoint_id)])
    filters = [*conditions, _event_passes("a.event_id", of_events, kept_since)]
    inside = window.within(wanted.after, wanted.before + longest_attempt)
    parts = [await scan(tx, inside, source, _KEY, filters)]

    if wanted.succeeded is not False and wanted.status_class in (None, 200):
        is_usual = f"{_OF_DELIVERY} AND a.number = d.attempt_count AND a.endpoint_id IS NULL"
        filters = [
            has_row("attempts a", [(is_usual,), *conditions]),
            _event_passes("d.event_id", of_events, kept_since),
        ]
        # A delivery's place can be a few ticks later than its attempt's start.
        inside = window.within(wanted.after - PROMPT, wanted.before + _TICKS_AHEAD)
        key = "d.event_id, d.ordinal, d.attempt_count"
        for source in _deliveries(endpoint_id, "delivered", of_events.types):
            parts.append(await scan(tx, inside, source, key, filters))
    return window.merge(parts)


async def attempts_of_event(
    tx: Transaction,
    event_id: str,
    endpoint_id: str | None,
    window: Window,
    wanted: AttemptFilter,
    of_events: EventFilter,
) -> Found[Row]:
    """The attempts' keys."""
    filters = [*_attempt_conditions(wanted), _event_passes("a.event_id", of_events, 0)]
    if endpoint_id:  # `|| ''` keeps the planner to the primary key, as in `_IS_LATEST`.
        to_endpoint = f"{_OF_DELIVERY} AND d.endpoint_id || '' = ?", endpoint_id
        filters.append(has_row("deliveries d", [to_endpoint]))
    # `+ 0` keeps the planner away from the index of all attempts by age.
    source = Source("attempts a", "a.recorded_at + 0", [("a.event_id = ?", event_id)])
    return await scan(tx, window, source, _KEY, filters)


async def attempts_with_keys(
    tx: Transaction, keys: Sequence[Row]
) -> list[tuple[Attempt, Delivery]]:
    sql = f"""SELECT {columns(Attempt, "a")}, {columns(Delivery, "d")}
        FROM attempts a JOIN deliveries d ON {_OF_DELIVERY}
        WHERE a.event_id = $1 AND a.ordinal = $2 AND a.number = $3"""
    width = len(Attempt.__struct_fields__)
    return [
        (Attempt(*row[:width]), Delivery(*row[width:])) for row in await tx.fetch_each(sql, keys)
    ]


async def replace_excerpt(tx: Transaction, key: AttemptKey, excerpt: bytes) -> None:
    sql = "UPDATE attempts SET excerpt = $4 WHERE event_id = $1 AND ordinal = $2 AND number = $3"
    await tx.fetch(sql, *key, excerpt)


async def count_attempts(
    tx: Transaction, endpoint_id: str, since: int, until: int
) -> tuple[int, int]:
    """How many succeeded, and how many failed. It reads each, so keep the range short."""
    sql = f"""SELECT count(*) FILTER (WHERE {_SUCCEEDED}), count(*) FILTER (WHERE NOT {_SUCCEEDED})
        FROM attempts a WHERE a.endpoint_id = $1 AND a.recorded_at >= $2 AND a.recorded_at < $3"""
    [(succeeded, failed)] = await tx.fetch(sql, endpoint_id, since, until)
    sql = f"""SELECT count(*) FROM deliveries d WHERE d.endpoint_id = $1
        AND {_stored_as("delivered")} AND d.created_at >= $2 AND d.created_at < $3
        AND (SELECT a.endpoint_id FROM attempts a
            WHERE {_OF_DELIVERY} AND a.number = d.attempt_count) IS NULL"""
    [(usual,)] = await tx.fetch(sql, endpoint_id, since, until)
    return succeeded + usual, failed


async def count_deliveries(tx: Transaction, endpoint_id: str, spans: Sequence[Span]) -> int:
    total = 0
    for state, since, until in spans:
        sql = f"""SELECT count(*) FROM deliveries d WHERE d.endpoint_id = $1 AND {_stored_as(state)}
            AND d.created_at >= $2 AND d.created_at < $3"""
        total += (await tx.fetch(sql, endpoint_id, since, until))[0][0]
    return total
