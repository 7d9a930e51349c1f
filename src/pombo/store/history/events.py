"""Events and their bodies."""

from collections.abc import Sequence

from pombo.domain.records import Event
from pombo.models import Envelope
from pombo.store.columns import columns
from pombo.store.driver import Transaction

_SELECT = f"SELECT {columns(Event)} FROM events"
WITH_KEY = f"""{_SELECT} WHERE account = (SELECT key FROM accounts WHERE accounts.id = $1)
    AND idempotency_key = $2"""


async def with_ids(tx: Transaction, event_ids: list[str]) -> list[Event]:
    return [Event(*row) for row in await tx.fetch(f"{_SELECT} WHERE id = ANY($1)", event_ids)]


async def with_keys(tx: Transaction, keys: Sequence[tuple[str, str]]) -> list[Event]:
    """By the account's id and the idempotency key."""
    return [Event(*row) for row in await tx.fetch_each(WITH_KEY, keys)]


async def free_keys(tx: Transaction, event_ids: list[str]) -> None:
    sql = "UPDATE events SET idempotency_key = NULL WHERE id = $1"
    await tx.execute_each(sql, [(event_id,) for event_id in event_ids])


async def with_external_ids(tx: Transaction, ids: Sequence[tuple[int, str]]) -> list[Event]:
    """By the account's key and the external id."""
    sql = f"{_SELECT} WHERE account = $1 AND external_id = $2"
    return [Event(*row) for row in await tx.fetch_each(sql, ids)]


async def free_external_ids(tx: Transaction, event_ids: list[str]) -> None:
    sql = "UPDATE events SET external_id = NULL WHERE id = $1"
    await tx.execute_each(sql, [(event_id,) for event_id in event_ids])


async def page(
    tx: Transaction, account_key: int, since: int, until: int, limit: int
) -> list[Event]:
    # The account is given as a list of one. With `account = $1`, PostgreSQL walks all accounts'
    # events by age if a few accounts have most of them, which is slow for every other account.
    sql = f"""{_SELECT} WHERE account = ANY($1) AND created_at >= $2 AND created_at < $3
        ORDER BY account DESC, created_at DESC LIMIT $4"""
    return [Event(*row) for row in await tx.fetch(sql, [account_key], since, until, limit)]


async def bodies(tx: Transaction, event_ids: list[str]) -> dict[str, bytes]:
    rows = await tx.fetch("SELECT event_id, body FROM bodies WHERE event_id = ANY($1)", event_ids)
    return {row[0]: row[1] for row in rows}


async def enveloped_body(tx: Transaction, event_id: str) -> tuple[Envelope, bytes] | None:
    sql = "SELECT envelope, body FROM events JOIN bodies ON event_id = id WHERE id = $1"
    rows = await tx.fetch(sql, event_id)
    return (rows[0][0], rows[0][1]) if rows else None


async def has_body(tx: Transaction, event_id: str, since: int) -> bool:
    rows = await tx.fetch("SELECT created_at FROM bodies WHERE event_id = $1", event_id)
    return bool(rows) and rows[0][0] >= since


async def erase_bodies(tx: Transaction, event_ids: list[str]) -> None:
    """The body is deleted first: its row is the lock that keeps two erasures from deadlocking."""
    await tx.fetch("DELETE FROM bodies WHERE event_id = ANY($1)", event_ids)
    await tx.fetch(
        "UPDATE attempts SET excerpt = NULL WHERE event_id = ANY($1) AND excerpt IS NOT NULL",
        event_ids,
    )
