"""Deleting what is past its time, a batch at a time.

Each batch is claimed with SKIP LOCKED, so nodes that purge together never wait for each other.
"""

from collections.abc import Sequence

from pombo.store import events, passes
from pombo.store.driver import Row, Transaction

# Tables whose rows simply go when they are old: their key, and the column that gives their age.
AGEING = {
    "endpoint_log": ("endpoint_id, created_at", "created_at"),
    "hours": ("endpoint_id, starts_at", "starts_at"),
    "outbox_fences": ("account_digest", "created_at"),
    "outbox_rejects": ("id", "rejected_at"),
    "passes": ("digest", "expires_at"),
    "totals": ("starts_at, name", "starts_at"),
    "endpoints": ("key", "removed_at"),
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
    sql = """UPDATE outbox_rejects SET data = NULL WHERE id IN (
            SELECT id FROM outbox_rejects WHERE rejected_at < $1 AND data IS NOT NULL LIMIT $2
            FOR UPDATE SKIP LOCKED
        ) RETURNING 1"""
    return len(await tx.fetch(sql, before, limit))


async def claim_bodies(
    tx: Transaction, before: int, limit: int, max_bytes: int
) -> tuple[list[str], bool]:
    """Old bodies' events, and whether they filled the batch."""
    sql = """SELECT event_id, length(body) FROM bodies WHERE created_at < $1
        ORDER BY created_at LIMIT $2 FOR UPDATE SKIP LOCKED"""
    rows = await tx.fetch(sql, before, limit)
    event_ids = _within(max_bytes, rows)
    return event_ids, len(event_ids) < len(rows) or len(rows) == limit


def _within(max_bytes: int, sized: Sequence[Row]) -> list[str]:
    """The first events of (id, size of body), because erasing takes time for each byte."""
    event_ids = []
    for event_id, size in sized:
        if max_bytes > 0:
            event_ids.append(event_id)
            max_bytes -= size or 0
    return event_ids


async def claim_events(tx: Transaction, before: int, limit: int) -> list[str]:
    """Old events whose bodies have gone already."""
    # Not EXISTS, which PostgreSQL may answer by reading every body's key into a hash table.
    sql = """SELECT id, (SELECT 1 FROM bodies WHERE event_id = id) FROM events
        WHERE created_at < $1 ORDER BY created_at LIMIT $2 FOR UPDATE SKIP LOCKED"""
    return [row[0] for row in await tx.fetch(sql, before, limit) if not row[1]]


async def unfinished(tx: Transaction, event_ids: list[str]) -> dict[str, str]:
    """Those of these events with a delivery still to end, each with its account's id."""
    sql = """SELECT event_id, (
            SELECT accounts.id FROM events JOIN accounts ON key = account WHERE events.id = event_id
        ) FROM deliveries WHERE event_id = ANY($1) AND state || '' IN ('pending', 'sending')"""
    return {row[0]: row[1] for row in await tx.fetch(sql, event_ids) if row[1] is not None}


async def delete_events(tx: Transaction, event_ids: list[str]) -> None:
    await tx.fetch("DELETE FROM attempts WHERE event_id = ANY($1)", event_ids)
    await tx.fetch("DELETE FROM deliveries WHERE event_id = ANY($1)", event_ids)
    await tx.fetch("DELETE FROM events WHERE id = ANY($1)", event_ids)


async def delete_from_deleted_account(tx: Transaction, limit: int, max_bytes: int) -> bool:
    """Delete a batch of one deleted account's events, or the last of it. False if there is none."""
    rows = await tx.fetch(
        "SELECT key FROM accounts WHERE id IS NULL LIMIT 1 FOR UPDATE SKIP LOCKED"
    )
    if not rows:
        return False
    key = rows[0][0]
    # A list of one, for the reason given in `events.page`.
    sql = """SELECT id, (SELECT length(body) FROM bodies WHERE event_id = id) FROM events
        WHERE account = ANY($1) ORDER BY account, created_at LIMIT $2 FOR UPDATE"""
    if event_ids := _within(max_bytes, await tx.fetch(sql, [key], limit)):
        await events.erase_bodies(tx, event_ids)
        await delete_events(tx, event_ids)
        return True
    for table in ("endpoint_log", "hours"):
        owned = "SELECT id FROM endpoints WHERE account = $1"
        await tx.fetch(f"DELETE FROM {table} WHERE endpoint_id IN ({owned})", key)
    await tx.fetch("DELETE FROM endpoints WHERE account = $1", key)
    await passes.revoke(tx, key)
    await tx.fetch("DELETE FROM accounts WHERE key = $1", key)
    return True
