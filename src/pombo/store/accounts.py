"""Accounts' rows, which are also the locks on everything an account owns."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from pombo.domain.records import Account, Ledger
from pombo.domain.unservable import Unservable
from pombo.store import holds
from pombo.store.columns import columns
from pombo.store.driver import Row, Transaction

SELECT = f"SELECT {columns(Account)}, backlog FROM accounts"
# A large ledger is not fetched with the lock, because the turn may have no budget left to read it.
# A turn has no use for the metadata.
_TURN_COLUMNS = columns(Account).removesuffix(", ledger").replace(" metadata,", " NULL,")
_SELECT_FOR_TURN = f"""SELECT {_TURN_COLUMNS},
    CASE WHEN octet_length(ledger) <= 8192 THEN ledger END, backlog, octet_length(ledger)
    FROM accounts"""
LOCK_FREE = f"{_SELECT_FOR_TURN} WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED"
LOCK_WAKING = f"""{_SELECT_FOR_TURN} WHERE wake_at <= $1 AND NOT id = ANY($3)
    ORDER BY wake_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED"""
_LEDGER = Account.__struct_fields__.index("ledger")
_decode_ledger = msgspec.json.Decoder(Ledger).decode


class UnreadableLedger(Ledger):
    """Stands in for a damaged ledger, so that its account can still be listed and deleted."""

    stored_backlog: int = 0

    @property
    def backlog(self) -> int:
        return self.stored_backlog


class Locked(Struct, gc=False):
    """An account that a turn has locked, but not yet read."""

    id: str
    ledger_bytes: int
    row: Row


def _account(row: Row, ledger: str) -> Account:
    account = Account(*row[:_LEDGER])
    try:
        account.ledger = _decode_ledger(ledger)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        account.ledger = UnreadableLedger(stored_backlog=row[_LEDGER + 1])
    return account


def _accounts(rows: Sequence[Row]) -> list[Account]:
    return [_account(row, row[_LEDGER]) for row in rows]


def as_locked(rows: Sequence[Row]) -> list[Locked]:
    return [Locked(row[1], row[-1], row) for row in rows]


def require_ledger(account: Account) -> None:
    if isinstance(account.ledger, UnreadableLedger):
        raise Unservable(account.id, "ledger", "its ledger cannot be read")


async def get(tx: Transaction, account_id: str) -> Account | None:
    return first_of(await tx.fetch(f"{SELECT} WHERE id = $1", account_id))


def first_of(rows: Sequence[Row]) -> Account | None:
    return _accounts(rows)[0] if rows else None


async def with_keys(tx: Transaction, keys: list[int]) -> dict[int, Account]:
    rows = await tx.fetch(f"{SELECT} WHERE key = ANY($1)", keys)
    return {account.key: account for account in _accounts(rows) if account.id is not None}


async def page(tx: Transaction, before_key: int, limit: int) -> list[Account]:
    sql = f"{SELECT} WHERE key < $1 AND id IS NOT NULL ORDER BY key DESC LIMIT $2"
    return _accounts(await tx.fetch(sql, before_key, limit))


async def existing(tx: Transaction, account_ids: list[str]) -> set[str]:
    rows = await tx.fetch("SELECT id FROM accounts WHERE id = ANY($1)", account_ids)
    return {row[0] for row in rows}


async def lock(tx: Transaction, account_id: str) -> list[Account]:
    """Wait for one account's lock. To avoid a deadlock, the caller must hold no other lock."""
    rows = await tx.fetch(f"{SELECT} WHERE id = $1 FOR NO KEY UPDATE", account_id)
    await tx.read_clock()
    return _accounts(rows)


async def lock_free(tx: Transaction, account_ids: list[str]) -> list[Locked]:
    """Lock those of these accounts that no other transaction holds."""
    return as_locked(await tx.fetch(LOCK_FREE, account_ids))


async def read_locked(tx: Transaction, locked: Sequence[Locked]) -> list[Account]:
    large: dict[str, str] = {}
    if left_out := [each.id for each in locked if each.row[_LEDGER] is None]:
        rows = await tx.fetch("SELECT id, ledger FROM accounts WHERE id = ANY($1)", left_out)
        large = {row[0]: row[1] for row in rows}
    return [_account(each.row, large.get(each.id) or each.row[_LEDGER] or "") for each in locked]


async def sleeping(tx: Transaction, after_key: int, limit: int) -> list[int]:
    """The keys of the accounts whose next work is in the future."""
    # `+ 0` rules out the index on `wake_at`, with which each page would sort all of those accounts.
    sql = "SELECT key FROM accounts WHERE key > $1 AND wake_at + 0 > $2 ORDER BY key LIMIT $3"
    return [row[0] for row in await tx.fetch(sql, after_key, tx.now, limit)]


async def wake(tx: Transaction, keys: list[int], wait: bool) -> set[int]:
    lock = "FOR NO KEY UPDATE" if wait else "FOR NO KEY UPDATE SKIP LOCKED"
    rows = await tx.fetch(f"SELECT key FROM accounts WHERE key = ANY($1) {lock}", keys)
    locked = [row[0] for row in rows]
    await tx.fetch("UPDATE accounts SET wake_at = $2 WHERE key = ANY($1)", locked, tx.now)
    return set(locked)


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
        """UPDATE accounts SET name = $2, policy = $3, envelope = $4, metadata = $5,
        rate_per_second = $6, svix_headers = $7, updated_at = $8 WHERE key = $1""",
        account.key,
        account.name,
        account.policy,
        account.envelope,
        account.metadata,
        account.rate_per_second,
        account.svix_headers,
        account.updated_at,
    )


async def mark_deleted(tx: Transaction, key: int) -> None:
    await tx.fetch(
        """UPDATE accounts SET id = NULL, name = NULL, wake_at = NULL, due_at = NULL, backlog = 0,
        svix_id = NULL, svix_uid = NULL,
        metadata = NULL, held_at = NULL, hold_reason = NULL, ledger = '{}' WHERE key = $1""",
        key,
    )


async def policies_in_use(tx: Transaction) -> dict[str, str]:
    """Each policy that an account has, with one such account."""
    sql = "SELECT policy, min(id) FROM accounts WHERE id IS NOT NULL GROUP BY policy"
    return {row[0]: row[1] for row in await tx.fetch(sql)}


async def backlog(tx: Transaction) -> tuple[int, int | None]:
    """All accounts' backlog, and when the oldest delivery that could be sent fell due."""
    [(total, due_at)] = await tx.fetch(
        """SELECT sum(backlog), min(CASE WHEN held_at IS NULL THEN due_at END) FROM accounts
        WHERE wake_at IS NOT NULL"""
    )
    is_due = due_at is not None and due_at <= tx.now
    is_late = is_due and (await holds.get_service_hold(tx)).held_at is None
    return int(total or 0), due_at if is_late else None
