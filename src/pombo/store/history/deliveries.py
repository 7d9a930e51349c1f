"""Reading the history of deliveries and attempts."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from pombo.domain.matching import type_range
from pombo.domain.records import Attempt, Delivery
from pombo.domain.times import SECOND
from pombo.models import DeliveryState
from pombo.store.columns import columns, distinct
from pombo.store.driver import Row, Transaction

# The rows stored in this state that were created at or after the first time and before the second.
Span = tuple[DeliveryState, int, int]

_SELECT = f"SELECT {columns(Delivery)} FROM deliveries"
_BY_KEY = f"{_SELECT} WHERE event_id = $1 AND ordinal = $2"
_MAX_TYPES_MERGED = 200  # A prefix that covers more is looked for among all of the deliveries.
_ENDED = "state <> 'pending' AND state <> 'sending'"
# The state is written into the SQL, because a partial index is not used if it is a parameter.
_IN_SPAN = {
    state: f"""endpoint_id = $1 AND state = '{state}' AND created_at >= $2 AND created_at < $3
        {"" if state in ("pending", "sending") else f"AND {_ENDED}"}"""
    for state in get_args(DeliveryState)
}
# Only an index by type has this order. With `event_type = $6` any index on the endpoint would do,
# and PostgreSQL may choose one in which a rare type is behind a million rows. The inner query can
# run on past the span, as far as its limit.
_ENDED_OF_TYPE = f"""FROM (
        SELECT * FROM deliveries WHERE endpoint_id = $1 AND {_ENDED} AND published_at >= $4
        AND event_type >= $6 AND (event_type, state, created_at) < ($6, '{{state}}', $3)
        ORDER BY event_type DESC, state DESC, created_at DESC LIMIT $5
    ) block WHERE state = '{{state}}' AND created_at >= $2"""

# The deliveries of the same event to the same endpoint as `d`. The `|| ''` keeps the planner to the
# primary key: an index on the endpoint would read all of that endpoint's deliveries.
_SIBLINGS = """FROM deliveries other
    WHERE other.event_id = d.event_id AND other.endpoint_id || '' = d.endpoint_id"""


class Latest(NamedTuple):
    """The key of an event's latest delivery to one endpoint."""

    published_at: int
    event_id: str
    ordinal: int


async def get(tx: Transaction, event_id: str, ordinal: int) -> Delivery | None:
    rows = await tx.fetch(_BY_KEY, event_id, ordinal)
    return Delivery(*rows[0]) if rows else None


async def of_events(tx: Transaction, event_ids: list[str]) -> list[Delivery]:
    rows = await tx.fetch(f"{_SELECT} WHERE event_id = ANY($1)", event_ids)
    return sorted((Delivery(*row) for row in rows), key=lambda delivery: delivery.created_at)


async def resends_of(tx: Transaction, event_ids: list[str]) -> list[Delivery]:
    """Resends come after an event's first deliveries, which can be many and are not read."""
    sql = f"""{_SELECT} WHERE event_id = $1 AND ordinal > (
        SELECT ordinal FROM deliveries WHERE event_id = $1 AND trigger <> 'resend'
        ORDER BY ordinal DESC LIMIT 1)"""
    return [Delivery(*row) for row in await tx.fetch_each(sql, [(each,) for each in event_ids])]


async def newest(
    tx: Transaction,
    endpoint_id: str,
    spans: Sequence[Span],
    type_pattern: str | None,
    published_since: int,
    limit: int,
) -> list[Delivery]:
    found: list[Delivery] = []
    for state, since, until in spans:
        if len(found) == limit:  # Only newer ones can still get into the list.
            since = max(since, found[-1].created_at)
        source, choices = await _source(tx, endpoint_id, state, type_pattern)
        reads = [(endpoint_id, since, until, published_since, limit, *each) for each in choices]
        if len(reads) > 1:  # Most of the rows will not be wanted, so only their keys are read.
            keys = await tx.fetch_each(f"SELECT created_at, event_id, ordinal {source}", reads)
            wanted = [key[1:] for key in sorted(map(tuple, keys), reverse=True)[:limit]]
            rows = await tx.fetch_each(_BY_KEY, wanted)
        else:
            rows = await tx.fetch_each(f"SELECT {columns(Delivery)} {source}", reads)
        found += (Delivery(*row) for row in rows)
        found = sorted(found, key=lambda delivery: -delivery.created_at)[:limit]
    return found


async def _source(
    tx: Transaction, endpoint_id: str, state: DeliveryState, pattern: str | None
) -> tuple[str, list[Row]]:
    """A query from its FROM on, and the sets of parameters for the type with which to run it."""
    by_age = f"""FROM deliveries WHERE {_IN_SPAN[state]} AND published_at >= $4 {{}}
        ORDER BY created_at DESC LIMIT $5"""
    if pattern is None or pattern == "*":
        return by_age.format(""), [()]
    if state != "sending":  # Those are few, and have no index by type.
        stage = "state = 'pending'" if state == "pending" else _ENDED
        types: Sequence[Row] = [(pattern,)]
        if pattern.endswith("*"):
            source = f"deliveries WHERE endpoint_id = $1 AND {stage} AND event_type < $3"
            sql = distinct("event_type", source, first="$2", limit="$4")
            types = await tx.fetch(sql, endpoint_id, *type_range(pattern), _MAX_TYPES_MERGED + 1)
        if len(types) <= _MAX_TYPES_MERGED:
            of_type = _ENDED_OF_TYPE.format(state=state)
            if state == "pending":  # With the state fixed, SQLite would sort to get that order.
                of_type = by_age.format("AND event_type = $6")
            return of_type, list(map(tuple, types))
    # `|| ''` rules out the indexes by type, which would have to sort all of the matching rows.
    in_range = "AND event_type || '' >= $6 AND event_type || '' < $7"
    return by_age.format(in_range), [type_range(pattern)]


async def first_made_before(tx: Transaction, account_key: int, published_until: int) -> int:
    """A time before which every event published before this one got its first deliveries.

    An event's first deliveries are created in the microseconds right after it, one for each
    endpoint. So they come before the account's next event, and well within a second.
    """
    sql = "SELECT min(created_at) FROM events WHERE account = $1 AND created_at >= $2"
    [(next_event,)] = await tx.fetch(sql, account_key, published_until)
    limit = published_until + SECOND
    return min(limit, next_event or limit)


async def latest_by_first(
    tx: Transaction, endpoint_id: str, span: Span, published: tuple[int, int], limit: int
) -> list[Latest]:
    """For the oldest events whose first delivery is in the span, find their latest delivery.

    No index orders deliveries by the time of publish, but first deliveries are made in that order.
    """
    state, *times = span
    sql = f"""SELECT published_at, event_id,
            (SELECT other.ordinal {_SIBLINGS} ORDER BY other.ordinal DESC LIMIT 1)
        FROM deliveries d WHERE {_IN_SPAN[state]} AND trigger = 'event'
        AND published_at >= $4 AND published_at < $5 ORDER BY created_at LIMIT $6"""
    return [Latest(*row) for row in await tx.fetch(sql, endpoint_id, *times, *published, limit)]


async def count_never_delivered(
    tx: Transaction, endpoint_id: str, span: Span, limit: int
) -> tuple[int, bool]:
    """Count the events whose first delivery is in the span, and that never reached the endpoint.

    It reads `limit` rows at most, and also says whether that was all of them.
    """
    state, *times = span
    sql = f"""SELECT count(*), count(delivered) FROM (
        SELECT (SELECT 1 {_SIBLINGS} AND other.state = 'delivered' LIMIT 1) AS delivered
        FROM deliveries d WHERE {_IN_SPAN[state]} AND trigger = 'event'
        AND reason <> 'event_deleted' ORDER BY created_at LIMIT $4) AS firsts"""
    [(read, delivered)] = await tx.fetch(sql, endpoint_id, *times, limit)
    return read - delivered, read < limit


async def still_open(tx: Transaction, wanted: Sequence[Delivery | Latest]) -> list[Delivery]:
    """Those of the deliveries that can be recovered, oldest event first.

    The body must be kept, and no delivery of the event to the endpoint came later or succeeded.
    """
    # Not EXISTS, which PostgreSQL may answer by reading the whole of the other table.
    sql = f"""{_SELECT} d WHERE event_id = $1 AND ordinal = $2
        AND (SELECT 1 FROM bodies WHERE bodies.event_id = d.event_id) IS NOT NULL
        AND (SELECT 1 {_SIBLINGS} AND (other.ordinal > d.ordinal OR other.state = 'delivered')
            LIMIT 1) IS NULL"""
    rows = await tx.fetch_each(sql, [(each.event_id, each.ordinal) for each in wanted])
    return sorted((Delivery(*row) for row in rows), key=lambda delivery: delivery.published_at)


async def attempts(tx: Transaction, made: Sequence[Delivery]) -> list[Attempt]:
    """The attempts of these deliveries, each one's in order."""
    sql = f"""SELECT {columns(Attempt)} FROM attempts
        WHERE event_id = $1 AND ordinal = $2 ORDER BY number"""
    keys = [(each.event_id, each.ordinal) for each in made]
    return [Attempt(*row) for row in await tx.fetch_each(sql, keys)]


async def recent_attempts(
    tx: Transaction, account_key: int | None, since: int, before: tuple[int, int], limit: int
) -> list[tuple[Attempt, Delivery, bool]]:
    """Attempts, newest first, each with its delivery and whether the event's body is stored.

    `before` is the `recorded_at` and the account's key of the last attempt of the previous page.
    """
    of_account = () if account_key is None else (account_key,)
    sql = f"""SELECT {columns(Attempt, "a")}, {columns(Delivery, "d")},
            (SELECT 1 FROM bodies WHERE bodies.event_id = a.event_id)
        FROM attempts a JOIN deliveries d ON d.event_id = a.event_id AND d.ordinal = a.ordinal
        WHERE a.recorded_at >= $1 AND (a.recorded_at, a.account) < ($2, $3)
        {"AND a.account = $5" if of_account else ""}
        ORDER BY a.recorded_at DESC, a.account DESC LIMIT $4"""
    width = len(Attempt.__struct_fields__)
    rows = await tx.fetch(sql, since, *before, limit, *of_account)
    return [(Attempt(*row[:width]), Delivery(*row[width:-1]), bool(row[-1])) for row in rows]
