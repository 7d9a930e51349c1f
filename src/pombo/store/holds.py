"""The hold on the whole service, accounts' own holds, and what waits behind them."""

from collections.abc import Sequence

import msgspec

from pombo.domain.records import Account
from pombo.rules.holding import ServiceHold
from pombo.store.driver import Transaction
from pombo.store.migrate import get_fact, set_fact

_WAITING = "accounts.wake_at IS NOT NULL AND accounts.backlog > 0"
_HELD = "accounts.held_at IS NOT NULL AND accounts.id IS NOT NULL"

# Each of these reads one end of an index for each endpoint, however long its queue is. Pending rows
# of an earlier generation have ended, and are about to be rewritten.
_PENDING = "FROM deliveries WHERE endpoint_id = endpoints.id AND state = 'pending'"
_FIRST_DEADLINE = f"""SELECT deadline {_PENDING}
    AND generation = (SELECT generation {_PENDING} ORDER BY generation DESC LIMIT 1)
    ORDER BY deadline LIMIT 1"""
_FIRST_PUBLISHED = f"SELECT published_at {_PENDING} ORDER BY created_at LIMIT 1"


async def get_service_hold(tx: Transaction) -> ServiceHold:
    return msgspec.json.decode(await get_fact(tx, "hold") or "{}", type=ServiceHold)


async def save_service_hold(tx: Transaction, hold: ServiceHold) -> None:
    await set_fact(tx, "hold", msgspec.json.encode(hold).decode())


async def save_account_hold(tx: Transaction, account: Account) -> None:
    sql = "UPDATE accounts SET held_at = $2, hold_reason = $3, released_at = $4 WHERE key = $1"
    await tx.fetch(sql, account.key, account.held_at, account.hold_reason, account.released_at)


async def held_accounts(tx: Transaction, before_key: int, limit: int) -> list[int]:
    """Their keys, newest first."""
    sql = f"SELECT key FROM accounts WHERE {_HELD} AND key < $1 ORDER BY key DESC LIMIT $2"
    return [row[0] for row in await tx.fetch(sql, before_key, limit)]


async def count_held_accounts(tx: Transaction) -> int:
    return int((await tx.fetch(f"SELECT count(*) FROM accounts WHERE {_HELD}"))[0][0])


async def count_waiting_accounts(tx: Transaction) -> int:
    return int((await tx.fetch(f"SELECT count(*) FROM accounts WHERE {_WAITING}"))[0][0])


async def first_expiry(tx: Transaction, body_life: int, account: Account | None) -> int | None:
    """When the first pending delivery of one account, or of any, expires."""
    if account is None:
        return await _first_expiry(tx, body_life, _WAITING)
    return await _first_expiry(tx, body_life, "accounts.key = $1", [account.key])


async def first_expiry_of_held_accounts(tx: Transaction, body_life: int) -> int | None:
    return await _first_expiry(tx, body_life, _HELD)


async def _first_expiry(
    tx: Transaction, body_life: int, which: str, parameters: Sequence[int] = ()
) -> int | None:
    sql = f"""SELECT min(({_FIRST_DEADLINE})), min(({_FIRST_PUBLISHED})) FROM endpoints
        WHERE removed_at IS NULL AND account IN (SELECT accounts.key FROM accounts WHERE {which})"""
    [(deadline, published_at)] = await tx.fetch(sql, *parameters)
    # The stored deadline is too late if retention has been shortened since it was set.
    return None if deadline is None else int(min(deadline, published_at + body_life))
