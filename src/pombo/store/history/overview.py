"""Reads across all accounts, and the totals behind the console's charts."""

from collections.abc import Mapping, Sequence

from pombo.store.driver import Row, Transaction

_UPSERT = """INSERT INTO totals (starts_at, name, amount) VALUES ($1, $2, $3)
    ON CONFLICT (starts_at, name) DO UPDATE SET amount ="""


async def add_totals(tx: Transaction, minute: int, counts: Mapping[str, int]) -> None:
    await tx.execute_each(
        f"{_UPSERT} totals.amount + excluded.amount", _in_lock_order(minute, counts)
    )


async def raise_peaks(tx: Transaction, minute: int, peaks: Mapping[str, int]) -> None:
    sql = f"{_UPSERT} excluded.amount WHERE excluded.amount > totals.amount"
    await tx.execute_each(sql, _in_lock_order(minute, peaks))


def _in_lock_order(minute: int, amounts: Mapping[str, int]) -> list[Row]:
    return [(minute, name, amount) for name, amount in sorted(amounts.items())]


async def totals(tx: Transaction, since: int, step: int) -> Sequence[Row]:
    """For each step from `since` and each name: the step's number, the name, the sum, the peak."""
    sql = """SELECT (starts_at - $1) / $2, name, CAST(sum(amount) AS BIGINT), max(amount)
        FROM totals WHERE starts_at >= $1 GROUP BY 1, 2"""
    return await tx.fetch(sql, since, step)


async def owners_of(tx: Transaction, external_id: str, limit: int) -> list[int]:
    """The keys of the accounts that have an endpoint with this external id."""
    sql = """SELECT account FROM endpoints WHERE external_id = $1 AND removed_at IS NULL
        ORDER BY key DESC LIMIT $2"""
    return [row[0] for row in await tx.fetch(sql, external_id, limit)]


async def account_names(tx: Transaction, before_key: int, limit: int) -> Sequence[Row]:
    """Keys, ids and names, newest first."""
    sql = """SELECT key, id, name FROM accounts WHERE key < $1 AND id IS NOT NULL
        ORDER BY key DESC LIMIT $2"""
    return await tx.fetch(sql, before_key, limit)
