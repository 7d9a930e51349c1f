"""The queries that compare counters with rows or rebuild them, and find rows with no owner."""

from collections.abc import Sequence

from msgspec import Struct

from pombo.domain.records import TEST_GENERATION
from pombo.rules.rebuilding import Queue
from pombo.store.driver import Row, Transaction

_BATCH = 5000
_MAX_CHECKED = 100_000  # In one query. Only the rows of a very common tag can be more than this.


class Ownership(Struct):
    table: str
    key: str  # An indexed column to walk the table by.
    first: int | str
    owner: str
    link: str


OWNERSHIPS = (
    Ownership("endpoints", "key", 0, "accounts", "o.key = t.account"),
    Ownership("events", "id", "", "accounts", "o.key = t.account"),
    Ownership("bodies", "event_id", "", "events", "o.id = t.event_id"),
    Ownership("tags", "tag", "", "events", "o.account = t.account AND o.created_at = t.created_at"),
    Ownership("deliveries", "event_id", "", "events", "o.id = t.event_id"),
    Ownership(
        "attempts",
        "event_id",
        "",
        "deliveries",
        "o.event_id = t.event_id AND o.ordinal = t.ordinal",
    ),
)


async def orphans(tx: Transaction, of: Ownership, after: int | str) -> tuple[int, int | str | None]:
    """How many of the next rows have no owner, and the last key looked at."""
    batch = f"SELECT {of.key} AS k FROM {of.table} WHERE {of.key} > $1 ORDER BY {of.key} LIMIT $2"
    [(last,)] = await tx.fetch(f"SELECT max(k) FROM ({batch}) batch", after, _BATCH)
    sql = f"""SELECT count(*) FROM (
            SELECT * FROM {of.table} WHERE {of.key} > $1 AND {of.key} <= $2 LIMIT {_MAX_CHECKED}
        ) t WHERE (SELECT 1 FROM {of.owner} o WHERE {of.link}) IS NULL"""
    [(count,)] = await tx.fetch(sql, after, last)
    return count, last


async def account_keys(tx: Transaction, after: int, limit: int) -> list[int]:
    sql = "SELECT key FROM accounts WHERE key > $1 ORDER BY key LIMIT $2"
    return [row[0] for row in await tx.fetch(sql, after, limit)]


async def stored_backlog(tx: Transaction, account_key: int) -> int:
    [(backlog,)] = await tx.fetch("SELECT backlog FROM accounts WHERE key = $1", account_key)
    return int(backlog)


async def endpoint_ids(tx: Transaction, account_key: int) -> list[str]:
    """The ids of the account's endpoints, including those that were removed."""
    rows = await tx.fetch("SELECT id FROM endpoints WHERE account = $1", account_key)
    return [row[0] for row in rows]


async def queues(tx: Transaction, endpoint_id: str) -> dict[int, Queue]:
    """A summary of the endpoint's pending deliveries in each generation."""
    sql = """SELECT generation, count(*), min(due_at), min(deadline), max(created_at)
        FROM deliveries WHERE endpoint_id = $1 AND state = 'pending' GROUP BY generation"""
    return {row[0]: Queue(*row[1:]) for row in await tx.fetch(sql, endpoint_id)}


async def without_body(tx: Transaction, endpoint_id: str, generation: int) -> int:
    """How many of the deliveries that are due first could not be sent."""
    sql = """SELECT count(*) FROM (
            SELECT event_id FROM deliveries
            WHERE endpoint_id = $1 AND state = 'pending' AND generation = $2
            ORDER BY due_at, created_at LIMIT $3
        ) head WHERE (SELECT 1 FROM bodies WHERE bodies.event_id = head.event_id) IS NULL"""
    [(count,)] = await tx.fetch(sql, endpoint_id, generation, _BATCH)
    return int(count)


async def sending(tx: Transaction, endpoint_id: str) -> dict[int, int]:
    """The number of each attempt in flight, by its delivery's `created_at`."""
    sql = """SELECT created_at, attempt_count + 1 FROM deliveries
        WHERE endpoint_id = $1 AND state = 'sending'"""
    return {row[0]: row[1] for row in await tx.fetch(sql, endpoint_id)}


async def with_bodies(tx: Transaction, event_ids: list[str]) -> set[str]:
    rows = await tx.fetch("SELECT event_id FROM bodies WHERE event_id = ANY($1)", event_ids)
    return {row[0] for row in rows}


async def fail_without_body(tx: Transaction, endpoint_id: str, generation: int) -> int:
    """End a queue's deliveries, and the tests, that can never be sent. Return how many."""
    sql = """UPDATE deliveries SET state = 'failed', reason = 'expired'
        WHERE endpoint_id = $1 AND state = 'pending' AND generation = ANY($2)
        AND (SELECT 1 FROM bodies WHERE bodies.event_id = deliveries.event_id) IS NULL
        RETURNING 1"""
    return len(await tx.fetch(sql, endpoint_id, [generation, TEST_GENERATION]))


async def last_tick(tx: Transaction, account_key: int) -> int:
    """The account's latest event or attempt time. It is in the future if the clock was set back."""
    sql = """SELECT (SELECT max(created_at) FROM events WHERE account = $1),
        (SELECT max(recorded_at) FROM attempts WHERE recorded_at > $2 AND account = $1)"""
    [ticks] = await tx.fetch(sql, account_key, tx.now)
    return max(tick or 0 for tick in ticks)


async def attempts_between(
    tx: Transaction, account_key: int, since: int, until: int, midnight: int
) -> Sequence[Row]:
    """For each endpoint: its id, its attempts on this day's quota, its successes, its failures."""
    succeeded = "a.error IS NULL AND coalesce(a.status_code, 200) BETWEEN 200 AND 299"
    sql = f"""SELECT d.endpoint_id,
            count(*) FILTER (WHERE d.trigger <> 'test' AND a.started_at >= $4),
            count(*) FILTER (WHERE {succeeded}),
            count(*) FILTER (WHERE NOT ({succeeded}) AND coalesce(a.error, '') <> 'interrupted')
        FROM attempts a JOIN deliveries d ON d.event_id = a.event_id AND d.ordinal = a.ordinal
        WHERE a.recorded_at >= $2 AND a.recorded_at < $3 AND a.account = $1
        GROUP BY d.endpoint_id"""
    return await tx.fetch(sql, account_key, since, until, midnight)
