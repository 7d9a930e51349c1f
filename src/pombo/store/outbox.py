"""The outbox: events that are published if the transaction which inserted them commits."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from pombo.models import MAX_DATA_BYTES, NOTICES_ACCOUNT
from pombo.rules.refusal import Refusal
from pombo.store.driver import Row, Transaction


class Entry(Struct):
    id: int
    account: str
    type: str
    data: str | None  # None if it is too large to be an event's.
    environment: str | None
    occurred_at: str | None
    idempotency_key: str | None


async def add_notices(tx: Transaction, notices: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Notices are kept only for a platform that has created the account to receive them."""
    await tx.execute_each(
        "INSERT INTO outbox (account, type, data) SELECT id, $2, $3 FROM accounts WHERE id = $1",
        [(NOTICES_ACCOUNT, kind, msgspec.json.encode(data).decode()) for kind, data in notices],
    )


async def lock_oldest(tx: Transaction, max_rows: int, max_bytes: int) -> list[Entry]:
    """Rows are found by being there, never by a cursor: ids do not commit in order."""
    if not await tx.fetch("SELECT 1 FROM outbox ORDER BY id LIMIT 1"):
        return []
    # One node drains at a time, so that an account's rows are published in the order they show.
    if not await tx.fetch("SELECT 1 FROM facts WHERE name = 'outbox' FOR UPDATE SKIP LOCKED"):
        return []
    sql = "SELECT id, octet_length(data) FROM outbox ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED"
    ids = []
    for row_id, size in await tx.fetch(sql, max_rows):
        if max_bytes > 0:
            ids.append(row_id)
            max_bytes -= min(size, MAX_DATA_BYTES)
    if not ids:
        return []
    # Text is cut just past its limit, which is enough to refuse it.
    sql = """SELECT id, substr(account, 1, 256), substr(type, 1, 256),
            CASE WHEN octet_length(data) <= $2 THEN data END,
            substr(environment, 1, 256), CAST(occurred_at AS TEXT), substr(idempotency_key, 1, 256)
        FROM outbox WHERE id = ANY($1) ORDER BY id"""
    return [Entry(*row) for row in await tx.fetch(sql, ids, MAX_DATA_BYTES)]


async def unfenced(tx: Transaction, entries: list[Entry]) -> list[Entry]:
    """Leave out the rows of accounts deleted since. Call it after trying the accounts' locks."""
    digests = {entry.account: _digest(entry.account) for entry in entries}
    sql = "SELECT account_digest, outbox_id FROM outbox_fences WHERE account_digest = $1"
    rows = await tx.fetch_each(sql, [(digest,) for digest in digests.values()])
    fences = {row[0]: row[1] for row in rows}
    return [entry for entry in entries if entry.id >= fences.get(digests[entry.account], entry.id)]


def _digest(account_id: str) -> bytes:
    """A deleted account's id is not kept, since it may well be a name or an email address."""
    return sha256(account_id.encode()).digest()


async def settle(tx: Transaction, done: list[int], rejected: list[tuple[Entry, Refusal]]) -> None:
    await tx.execute_each(
        """INSERT INTO outbox_rejects (account, type, data, code, detail, rejected_at)
        VALUES ($1, $2, $3, $4, $5, $6)""",
        [(e.account, e.type, e.data, why.code, why.detail, tx.now) for e, why in rejected],
    )
    await tx.fetch("DELETE FROM outbox WHERE id = ANY($1)", done)


async def rejects(
    tx: Transaction, before_id: int, since: int, data_since: int, limit: int
) -> Sequence[Row]:
    sql = """SELECT id, account, type,
            CASE WHEN rejected_at >= $3 THEN substr(data, 1, 4096) END, code, detail,
            rejected_at
        FROM outbox_rejects WHERE id < $1 AND rejected_at + 0 >= $2 ORDER BY id DESC LIMIT $4"""
    return await tx.fetch(sql, before_id, since, data_since, limit)


async def sizes(tx: Transaction) -> list[int]:
    """How many rows are waiting, and how many were set aside, each counted to 10,000 at most."""
    sql = "SELECT count(*) FROM (SELECT id FROM {} ORDER BY id LIMIT 10000) AS counted"
    return [(await tx.fetch(sql.format(table)))[0][0] for table in ("outbox", "outbox_rejects")]


async def dismiss(tx: Transaction, reject_id: int) -> bool:
    return bool(await tx.fetch("DELETE FROM outbox_rejects WHERE id = $1 RETURNING id", reject_id))


async def forget_account(tx: Transaction, account_id: str) -> None:
    """Delete its rows, and fence off those that open transactions have yet to commit."""
    sql = "INSERT INTO outbox (account, type, data) VALUES ($1, '', '') RETURNING id"
    [(next_id,)] = await tx.fetch(sql, account_id)
    await tx.fetch(
        """INSERT INTO outbox_fences VALUES ($1, $2, $3)
        ON CONFLICT (account_digest) DO UPDATE SET outbox_id = $2, created_at = $3""",
        _digest(account_id),
        next_id,
        tx.now,
    )
    await tx.fetch("DELETE FROM outbox WHERE account = $1", account_id)
    await tx.fetch("DELETE FROM outbox_rejects WHERE account = $1", account_id)
