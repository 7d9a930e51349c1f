"""The outbox: events that are published if the transaction which inserted them commits."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct

from pombo.domain.refusal import Refusal, not_found
from pombo.models import MAX_DATA_BYTES, MAX_NAME
from pombo.store.driver import Row, Transaction

# A row's account, written exactly as in the index `outbox_queues` so that queries can use it.
_ACCOUNT = "substr(account, 1, 256)"
_MAX_COUNTED = 10_000
_TOO_LONG = MAX_NAME + 1
_MAX_TAGS_CHARS = 16_384  # Enough for the longest list of tags, with every character escaped.
_MAX_CHANNELS_CHARS = 4096  # Ample for the longest list of channels that is allowed.


class QueuedRow(NamedTuple):
    account: str
    id: int
    type: str
    size: int  # In bytes, over all of its text columns.


class Entry(Struct):
    id: int
    account: str
    type: str
    data: str | None  # None if it is too large to be an event's.
    environment: str | None = None
    occurred_at: str | None = None
    idempotency_key: str | None = None
    channels: str | None = None  # A JSON array.
    tags: str | None = None  # A JSON array.
    traceparent: str | None = None


async def anything_waiting(tx: Transaction) -> tuple[bool, bool]:
    """Whether the outbox has rows, and whether there are notices."""
    sql = "SELECT (SELECT min(id) FROM outbox), (SELECT min(id) FROM notices)"
    [(row_id, notice_id)] = await tx.fetch(sql)
    return row_id is not None, notice_id is not None


async def lock(tx: Transaction) -> bool:
    """One node drains at a time, so that no row is taken twice. False if another is draining."""
    return bool(await tx.fetch("SELECT 1 FROM facts WHERE name = 'outbox' FOR UPDATE SKIP LOCKED"))


async def accounts_from(tx: Transaction, first: str, limit: int) -> list[str]:
    """The accounts that have rows waiting, in alphabetical order from `first` on."""
    # Each step jumps to the next account in the index. DISTINCT would read all of the rows.
    lowest = f"SELECT {_ACCOUNT} FROM outbox WHERE {_ACCOUNT} {{}} ORDER BY {_ACCOUNT} LIMIT 1"
    sql = f"""WITH RECURSIVE found (name) AS (
            SELECT ({lowest.format(">= $1")})
            UNION ALL
            SELECT ({lowest.format("> found.name")}) FROM found WHERE name IS NOT NULL
        ) SELECT name FROM found WHERE name IS NOT NULL LIMIT $2"""
    return [row[0] for row in await tx.fetch(sql, first, limit)]


async def fronts(tx: Transaction, account_ids: list[str], limit: int) -> dict[str, list[QueuedRow]]:
    """Each account's oldest rows. No position is kept, because ids do not commit in order."""
    # BETWEEN stands for `=`, with which PostgreSQL may walk all accounts' rows in order of id.
    sql = f"""SELECT {_ACCOUNT}, id, substr(type, 1, 256),
            CAST(octet_length(data) AS BIGINT) + octet_length(account) + octet_length(type)
            + coalesce(octet_length(environment), 0) + coalesce(octet_length(idempotency_key), 0)
        FROM outbox WHERE {_ACCOUNT} BETWEEN $1 AND $1 ORDER BY {_ACCOUNT}, id LIMIT $2"""
    queues: dict[str, list[QueuedRow]] = {account_id: [] for account_id in account_ids}
    for row in await tx.fetch_each(sql, [(account_id, limit) for account_id in account_ids]):
        queues[row[0]].append(QueuedRow(*row))
    return queues


async def read(tx: Transaction, row_ids: list[int]) -> list[Entry]:
    """Lock these rows, and return them in the order they were inserted."""
    # Text is cut just past its limit, which is enough to refuse it.
    sql = f"""SELECT id, substr(account, 1, {_TOO_LONG}), substr(type, 1, {_TOO_LONG}),
            CASE WHEN octet_length(data) <= $2 THEN data END,
            substr(environment, 1, {_TOO_LONG}), CAST(occurred_at AS TEXT),
            substr(idempotency_key, 1, {_TOO_LONG}), substr(channels, 1, {_MAX_CHANNELS_CHARS}),
            substr(tags, 1, {_MAX_TAGS_CHARS}), substr(traceparent, 1, {_TOO_LONG})
        FROM outbox WHERE id = ANY($1) FOR UPDATE"""
    entries = [Entry(*row) for row in await tx.fetch(sql, row_ids, MAX_DATA_BYTES)]
    return sorted(entries, key=lambda entry: entry.id)


async def delete(tx: Transaction, row_ids: list[int]) -> None:
    await tx.fetch("DELETE FROM outbox WHERE id = ANY($1)", row_ids)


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


async def set_aside(tx: Transaction, rejected: list[tuple[Entry, Refusal]]) -> None:
    await tx.execute_each(
        """INSERT INTO outbox_rejects
            (account, type, data, optional_columns, code, detail, rejected_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        [
            (e.account, e.type, e.data, _optional_columns(e), why.code, why.detail, tx.now)
            for e, why in rejected
        ],
    )


def _optional_columns(entry: Entry) -> str | None:
    if entry.data is None:
        return None
    names = [field.name for field in msgspec.structs.fields(Entry) if not field.required]
    return msgspec.json.encode({name: getattr(entry, name) for name in names}).decode()


async def rejected_entry(tx: Transaction, reject_id: int, since: int, data_since: int) -> Entry:
    """The row as it was inserted. It is refused if any of that is no longer known."""
    sql = """SELECT account, type, data, optional_columns, rejected_at FROM outbox_rejects
        WHERE id = $1"""
    for account, event_type, data, optional, rejected_at in await tx.fetch(sql, reject_id):
        if optional is not None and rejected_at >= data_since:
            return Entry(reject_id, account, event_type, data, **msgspec.json.decode(optional))
        if rejected_at >= since:
            detail = "Not all of this row was kept, so insert it into the outbox again."
            raise Refusal("body_expired", detail)
    raise not_found("outbox row")


async def rejects(
    tx: Transaction, before_id: int, since: int, data_since: int, limit: int
) -> Sequence[Row]:
    # `+ 0` rules out the index on `rejected_at`, with which every page would sort all of the rows.
    sql = """SELECT id, account, type,
            CASE WHEN rejected_at >= $3 THEN substr(data, 1, 4096) END, code, detail,
            rejected_at
        FROM outbox_rejects WHERE id < $1 AND rejected_at + 0 >= $2 ORDER BY id DESC LIMIT $4"""
    return await tx.fetch(sql, before_id, since, data_since, limit)


async def sizes(tx: Transaction) -> list[int]:
    """How many rows or notices wait, and how many were set aside, each counted up to 10,000."""
    sql = "SELECT count(*) FROM (SELECT id FROM {} ORDER BY id LIMIT $1) AS counted"
    rows, notices, rejected = [
        (await tx.fetch(sql.format(table), _MAX_COUNTED))[0][0]
        for table in ("outbox", "notices", "outbox_rejects")
    ]
    return [min(rows + notices, _MAX_COUNTED), rejected]


async def dismiss(tx: Transaction, reject_id: int) -> bool:
    return bool(await tx.fetch("DELETE FROM outbox_rejects WHERE id = $1 RETURNING id", reject_id))


async def forget_account(tx: Transaction, account_id: str) -> None:
    await tx.fetch(f"DELETE FROM outbox WHERE {_ACCOUNT} = $1", account_id)
    await tx.fetch("DELETE FROM outbox_rejects WHERE account = $1", account_id)


async def fence(tx: Transaction, account_id: str) -> None:
    """Record the outbox's next id when an account is deleted. For PostgreSQL only.

    A row with a lower id that commits later belongs to the deleted account, and will be dropped.
    """
    # Inserting a row to learn the next id would clash with an application that chose that id.
    await tx.fetch(
        """INSERT INTO outbox_fences
        VALUES ($1, nextval(pg_get_serial_sequence('outbox', 'id')), $2)
        ON CONFLICT (account_digest) DO UPDATE SET outbox_id = excluded.outbox_id, created_at = $2
        """,
        _digest(account_id),
        tx.now,
    )
