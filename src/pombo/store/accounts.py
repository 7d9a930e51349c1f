"""Accounts' rows, which are also the locks on everything an account owns."""

from collections.abc import Sequence

import msgspec

from pombo.rules.records import Account, Ledger
from pombo.store.columns import columns
from pombo.store.driver import Row, Transaction

_SELECT = f"SELECT {columns(Account)} FROM accounts"
_decode_ledger = msgspec.json.Decoder(Ledger).decode


def _accounts(rows: Sequence[Row]) -> list[Account]:
    accounts = [Account(*row) for row in rows]
    for account, row in zip(accounts, rows, strict=True):
        account.ledger = _decode_ledger(row[-1])
    return accounts


async def get(tx: Transaction, account_id: str) -> Account | None:
    rows = await tx.fetch(f"{_SELECT} WHERE id = $1", account_id)
    return _accounts(rows)[0] if rows else None


async def with_keys(tx: Transaction, keys: list[int]) -> dict[int, Account]:
    rows = await tx.fetch(f"{_SELECT} WHERE key = ANY($1)", keys)
    return {account.key: account for account in _accounts(rows) if account.id is not None}


async def page(tx: Transaction, before_key: int, limit: int) -> list[Account]:
    sql = f"{_SELECT} WHERE key < $1 AND id IS NOT NULL ORDER BY key DESC LIMIT $2"
    return _accounts(await tx.fetch(sql, before_key, limit))


async def existing(tx: Transaction, account_ids: list[str]) -> set[str]:
    rows = await tx.fetch("SELECT id FROM accounts WHERE id = ANY($1)", account_ids)
    return {row[0] for row in rows}


async def lock(tx: Transaction, account_id: str) -> list[Account]:
    """Wait for one account. Hold no other lock while doing so."""
    rows = await tx.fetch(f"{_SELECT} WHERE id = $1 FOR NO KEY UPDATE", account_id)
    await tx.read_clock()
    return _accounts(rows)


async def lock_free(tx: Transaction, account_ids: list[str]) -> list[Account]:
    """Lock those of these accounts that no other transaction holds."""
    sql = f"{_SELECT} WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED"
    return _accounts(await tx.fetch(sql, account_ids))


async def lock_waking(tx: Transaction, limit: int) -> list[Account]:
    sql = f"{_SELECT} WHERE wake_at <= $1 ORDER BY wake_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED"
    return _accounts(await tx.fetch(sql, tx.now, limit))


async def next_wake(tx: Transaction, but_not_keys: list[int]) -> int | None:
    sql = """SELECT wake_at FROM accounts WHERE wake_at IS NOT NULL AND NOT key = ANY($1)
        ORDER BY wake_at LIMIT 1"""
    rows = await tx.fetch(sql, but_not_keys)
    return rows[0][0] if rows else None


async def sleeping(tx: Transaction, after_key: int, limit: int) -> list[int]:
    """The keys of accounts that wait for a later time."""
    sql = "SELECT key FROM accounts WHERE key > $1 AND wake_at + 0 > $2 ORDER BY key LIMIT $3"
    return [row[0] for row in await tx.fetch(sql, after_key, tx.now, limit)]


async def wake(tx: Transaction, keys: list[int], wait: bool) -> set[int]:
    lock = "FOR NO KEY UPDATE" if wait else "FOR NO KEY UPDATE SKIP LOCKED"
    rows = await tx.fetch(f"SELECT key FROM accounts WHERE key = ANY($1) {lock}", keys)
    locked = [row[0] for row in rows]
    await tx.fetch("UPDATE accounts SET wake_at = $2 WHERE key = ANY($1)", locked, tx.now)
    return set(locked)


async def postpone(tx: Transaction, account_id: str, until: int) -> None:
    await tx.fetch("UPDATE accounts SET wake_at = $2 WHERE id = $1", account_id, until)


async def create(tx: Transaction, account_id: str, policy: str, envelope: str) -> bool:
    """False if the account was there already."""
    rows = await tx.fetch(
        """INSERT INTO accounts (id, policy, envelope, created_at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (id) DO NOTHING RETURNING key""",
        account_id,
        policy,
        envelope,
        tx.now,
    )
    return bool(rows)


async def save_settings(tx: Transaction, account: Account) -> None:
    await tx.fetch(
        "UPDATE accounts SET name = $2, policy = $3, envelope = $4 WHERE key = $1",
        account.key,
        account.name,
        account.policy,
        account.envelope,
    )


async def mark_deleted(tx: Transaction, key: int) -> None:
    await tx.fetch(
        """UPDATE accounts SET id = NULL, name = NULL, wake_at = NULL, due_at = NULL, backlog = 0,
        ledger = '{}' WHERE key = $1""",
        key,
    )


async def policies_in_use(tx: Transaction) -> dict[str, str]:
    """Each policy that an account has, with one such account."""
    sql = "SELECT policy, min(id) FROM accounts WHERE id IS NOT NULL GROUP BY policy"
    return {row[0]: row[1] for row in await tx.fetch(sql)}


async def backlog(tx: Transaction) -> tuple[int, int | None]:
    """All accounts' backlog, and when the oldest delivery that could be sent fell due."""
    [(total, due_at)] = await tx.fetch(
        "SELECT sum(backlog), min(due_at) FROM accounts WHERE wake_at IS NOT NULL"
    )
    return int(total or 0), due_at if due_at is not None and due_at <= tx.now else None
