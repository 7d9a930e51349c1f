"""Deleting what is older than its retention period, in batches.

Each batch is claimed with SKIP LOCKED, so nodes that purge together never wait for each other.
"""

from collections.abc import Sequence

from pombo.store.access import audit, sessions
from pombo.store.driver import Row, Transaction
from pombo.store.history import events, tags
from pombo.store.svix import answers

BATCH_DELIVERIES = 2000

# Tables whose rows are deleted by age alone. Each has its key, and the column that gives the age.
AGEING = {
    "endpoint_log": ("endpoint_id, created_at", "created_at"),
    "hours": ("endpoint_id, starts_at", "starts_at"),
    "losses": ("endpoint_id, step, starts_at, reason, answer", "starts_at"),
    "outbox_fences": ("account_digest", "created_at"),
    "outbox_rejects": ("id", "rejected_at"),
    "passes": ("digest", "expires_at"),
    "saved_answers": ("key", "expires_at"),
    "totals": ("starts_at, name", "starts_at"),
    "endpoints": ("key", "removed_at"),
    "audit": ("id", "created_at"),
}


async def delete_aged(tx: Transaction, table: str, before: int, limit: int) -> int:
    key, age = AGEING[table]
    sql = f"SELECT {key} FROM {table} WHERE {age} < $1 ORDER BY {age} LIMIT $2"
    rows = await tx.fetch(f"{sql} FOR UPDATE SKIP LOCKED", before, limit)
    # Row by row, because SQLite scans the whole table for `(a, b) IN (SELECT ...)`.
    match = " AND ".join(f"{name} = ${number}" for number, name in enumerate(key.split(", "), 1))
    await tx.execute_each(f"DELETE FROM {table} WHERE {match}", list(map(tuple, rows)))
    return len(rows)


async def erase_rejected_data(tx: Transaction, before: int, limit: int) -> int:
    sql = """UPDATE outbox_rejects SET data = NULL, optional_columns = NULL WHERE id IN (
            SELECT id FROM outbox_rejects WHERE rejected_at < $1 AND data IS NOT NULL LIMIT $2
            FOR UPDATE SKIP LOCKED
        ) RETURNING 1"""
    return len(await tx.fetch(sql, before, limit))


async def claim_bodies(
    tx: Transaction, since: int, before: int, limit: int, max_bytes: int
) -> tuple[dict[str, int], bool]:
    """Lock the oldest bodies. Return their events' ids and times, and whether there may be more."""
    sql = f"""SELECT event_id, created_at, length(body), {_fan_out("bodies.event_id")} FROM bodies
        WHERE created_at >= $1 AND created_at < $2
        ORDER BY created_at LIMIT $3 FOR UPDATE SKIP LOCKED"""
    rows = await tx.fetch(sql, since, before, limit)
    claimed = _within(max_bytes, rows)
    return claimed, len(claimed) < len(rows) or len(rows) == limit


def _fan_out(event_id: str) -> str:
    """SQL for how many deliveries an event was published with, at the cost of one look-up.

    Those deliveries have the ordinals 1, 2, 3 and so on, so the highest is their number. A resend's
    ordinal is the microseconds since the publish, which the bound in the query leaves out.
    """
    return f"""(SELECT ordinal FROM deliveries d WHERE d.event_id = {event_id} AND ordinal < 50000
        ORDER BY ordinal DESC LIMIT 1)"""


def _within(max_bytes: int, rows: Sequence[Row]) -> dict[str, int]:
    """The ids and times of as many events as fit in one batch, by bytes and by deliveries.

    Each row holds an event's id, its time, the size of its body and its number of deliveries.
    """
    claimed, deliveries_left = {}, BATCH_DELIVERIES
    for event_id, created_at, size, deliveries in rows:
        if max_bytes > 0 and deliveries_left > 0:
            claimed[event_id] = created_at
            max_bytes -= size or 0
            deliveries_left -= deliveries or 0
    return claimed


async def claim_events(
    tx: Transaction, since: int, before: int, limit: int
) -> tuple[dict[str, int], set[str], bool]:
    """Lock the oldest events.

    Return their ids and times, the ids of those that still have a body, and whether there are more.
    """
    # Not EXISTS, which PostgreSQL may answer by reading every body's key into a hash table.
    sql = f"""SELECT id, created_at, (SELECT 1 FROM bodies WHERE event_id = id), {_fan_out("id")}
        FROM events WHERE created_at >= $1 AND created_at < $2
        ORDER BY created_at LIMIT $3 FOR UPDATE SKIP LOCKED"""
    rows = await tx.fetch(sql, since, before, limit)
    claimed = _within(limit, rows)
    return (
        claimed,
        {row[0] for row in rows if row[2]},
        len(claimed) < len(rows) or len(rows) == limit,
    )


async def unfinished(tx: Transaction, event_ids: list[str]) -> dict[str, str]:
    """Those of these events with a delivery still to end, each with its account's id."""
    # `|| ''` rules out the partial indexes on `state`, which hold the whole backlog, so that the
    # rows are found by their primary key.
    sql = """SELECT event_id, (
            SELECT accounts.id FROM events JOIN accounts ON key = account WHERE events.id = event_id
        ) FROM deliveries WHERE event_id = ANY($1) AND state || '' IN ('pending', 'sending')"""
    return {row[0]: row[1] for row in await tx.fetch(sql, event_ids) if row[1] is not None}


async def delete_events(tx: Transaction, event_ids: list[str]) -> None:
    await tx.fetch("DELETE FROM attempts WHERE event_id = ANY($1)", event_ids)
    await tx.fetch("DELETE FROM deliveries WHERE event_id = ANY($1)", event_ids)
    sql = "DELETE FROM events WHERE id = ANY($1) RETURNING tags, account, created_at"
    await tags.delete(tx, await tx.fetch(sql, event_ids))


async def delete_from_deleted_account(tx: Transaction, limit: int, max_bytes: int) -> bool:
    """Delete a batch of one deleted account's events, or the last of it. False if there is none."""
    rows = await tx.fetch(
        "SELECT key FROM accounts WHERE id IS NULL LIMIT 1 FOR UPDATE SKIP LOCKED"
    )
    if not rows:
        return False
    key = rows[0][0]
    # A list of one, for the reason given in `events.page`.
    sql = f"""SELECT id, created_at, (SELECT length(body) FROM bodies WHERE event_id = id),
            {_fan_out("id")}
        FROM events WHERE account = ANY($1) ORDER BY account, created_at LIMIT $2 FOR UPDATE"""
    if event_ids := list(_within(max_bytes, await tx.fetch(sql, [key], limit))):
        await events.erase_bodies(tx, event_ids)
        await delete_events(tx, event_ids)
        return True
    if await audit.erase(tx, key, limit):
        return True
    for table in ("endpoint_log", "hours", "losses"):
        owned = "SELECT id FROM endpoints WHERE account = $1"
        await tx.fetch(f"DELETE FROM {table} WHERE endpoint_id IN ({owned})", key)
    await tx.fetch("DELETE FROM endpoints WHERE account = $1", key)
    await sessions.revoke(tx, key)
    await answers.forget_account(tx, key)
    await tx.fetch("DELETE FROM accounts WHERE key = $1", key)
    return True
