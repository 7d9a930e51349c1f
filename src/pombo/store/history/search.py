"""Finding events through the indexes of tags and types. Every query has a bound."""

from collections.abc import Sequence

from pombo.domain.matching import type_range
from pombo.domain.records import Event
from pombo.rules.type_index import BLOCK
from pombo.store.columns import columns, distinct
from pombo.store.driver import Row, Transaction

MAX_NAMES = 500  # Past this many types and environments, merging their entries costs too much.
_BLOCKS_AT_ONCE = 10

_SELECT = f"SELECT {columns(Event)} FROM events"
# Both are written as in the index `events_by_type`, so that queries can use it. The `+ 0` rules out
# the other indexes on the time, in which a rare type can be behind a million events.
_NAME, _TIME = "(type || ' ' || environment)", "(created_at + 0)"
_INDEXED = "events WHERE account = $1 AND type_indexed"
_NAMES = distinct(_NAME, f"{_INDEXED} AND {_NAME} < $3", first="$2", limit="$4")
# The inner query has no upper bound but its limit. It compares a pair, because with `account = $1`
# PostgreSQL may walk all accounts' events by age.
_BLOCK = f"""SELECT * FROM (
        {_SELECT} WHERE (account, created_at) >= ($1, $2) ORDER BY account, created_at LIMIT {BLOCK}
    ) block WHERE account = $1 AND created_at < $3 AND type >= $4 AND type < $5
    AND environment = coalesce($6, environment)"""


async def with_tag(
    tx: Transaction, tag: str, account_key: int, since: int, until: int, limit: int
) -> list[Event]:
    sql = """SELECT account, created_at FROM tags WHERE tag = $1 AND account = $2
        AND created_at >= $3 AND created_at < $4 ORDER BY created_at DESC LIMIT $5"""
    return await at_places(tx, await tx.fetch(sql, tag, account_key, since, until, limit))


async def with_tag_anywhere(
    tx: Transaction, tag: str, before: Sequence[int], limit: int
) -> list[Event]:
    """By account and then by time, from before an account's key and a time."""
    sql = """SELECT account, created_at FROM tags WHERE tag = $1
        AND (account, created_at) < ($2, $3) ORDER BY account DESC, created_at DESC LIMIT $4"""
    return await at_places(tx, await tx.fetch(sql, tag, *before, limit))


async def at_places(tx: Transaction, places: Sequence[Row]) -> list[Event]:
    sql = f"{_SELECT} WHERE account = $1 AND created_at = $2"
    return [Event(*row) for row in await tx.fetch_each(sql, list(map(tuple, places)))]


async def type_names(
    tx: Transaction, account_key: int, pattern: str, environment: str | None
) -> list[str] | None:
    """The names in the index by type that a search has to follow. None if there are too many."""
    low, high = type_range(pattern)
    names = [row[0] for row in await tx.fetch(_NAMES, account_key, low, high, MAX_NAMES + 1)]
    if len(names) > MAX_NAMES:
        return None
    return [name for name in names if environment in (None, name.partition(" ")[2])]


async def of_types(
    tx: Transaction,
    account_key: int,
    names: list[str],
    pattern: str,
    environment: str | None,
    times: tuple[int, int],
    limit: int,
) -> tuple[list[Event], int]:
    """The newest matching events, and the time from which none of them is left out.

    `names` are from `type_names`. rules/type_index.py explains the entries and blocks.
    """
    since, until = times
    sql = f"""SELECT created_at FROM {_INDEXED} AND {_NAME} = $2
        AND {_TIME} >= $3 AND {_TIME} < $4 ORDER BY {_TIME} DESC LIMIT $5"""
    rows = await tx.fetch_each(sql, [(account_key, name, since, until, BLOCK) for name in names])
    # The entry for the first events in the range may lie before it, or have been deleted.
    starts = sorted({since, *(row[0] for row in rows)}, reverse=True)[:BLOCK]
    blocks = list(zip(starts, [until, *starts], strict=False))
    found: list[Event] = []
    while blocks and len(found) < limit:
        taken, blocks = blocks[:_BLOCKS_AT_ONCE], blocks[_BLOCKS_AT_ONCE:]
        reads = [(account_key, *block, *type_range(pattern), environment) for block in taken]
        found += (Event(*row) for row in await tx.fetch_each(_BLOCK, reads))
        until = taken[-1][0]
    found.sort(key=lambda event: -event.created_at)
    return found[:limit], found[limit - 1].created_at if len(found) > limit else until


async def body_sizes(tx: Transaction, event_ids: list[str]) -> dict[str, int]:
    sql = "SELECT event_id, length(body) FROM bodies WHERE event_id = ANY($1)"
    return {row[0]: row[1] for row in await tx.fetch(sql, event_ids)}
