"""Reading the audit log. Operations write to it with `pombo.store.access.audit.record`."""

from typing import Any

import msgspec

from pombo import models
from pombo.domain.times import to_datetime
from pombo.engine import Engine
from pombo.operations.accounts import lock_account
from pombo.operations.paging import TimedPaging
from pombo.store import Transaction
from pombo.store.access import audit


class AuditQuery(TimedPaging):
    account: models.AccountId | None = None
    action: models.AuditAction | None = None
    via: models.Via | None = None
    key: models.Label | None = None
    actor: models.Label | None = None
    environment: models.Label | None = None
    target: models.Label | None = None


async def list_entries(engine: Engine, query: AuditQuery) -> models.Page[models.AuditEntry]:
    """For the operator. `account` also finds the entries of deleted accounts that had that id."""
    async with engine.store.read() as tx:
        return await _page(engine, tx, query, account_id=query.account)


async def list_own_entries(
    engine: Engine, account_id: str, query: AuditQuery
) -> models.Page[models.AuditEntry]:
    """For a customer: only the entries of the account that has the id now."""
    async with engine.reading(account_id) as (tx, account):
        return await _page(engine, tx, query, account=account.key)


async def record_reading(
    engine: Engine, action: models.AuditAction, account_id: str, **more: Any
) -> None:
    """Record an export, or another reading that has no write transaction of its own.

    Call this before anything is handed out. `more` is as for `audit.record`, and may have `target`.
    """
    async with engine.store.write() as tx:
        # The lock keeps the entry from arriving after a deletion has erased the account's others.
        account = await lock_account(tx, account_id)
        await audit.record(tx, action, account, more.pop("target", None), **more)


async def _page(
    engine: Engine, tx: Transaction, query: AuditQuery, **owner: str | int | None
) -> models.Page[models.AuditEntry]:
    filters = owner | {
        "action": query.action,
        "via": query.via,
        "key_name": query.key,
        "actor": query.actor,
        "environment": query.environment,
        "target": query.target,
    }
    since, until = query.times()
    since = max(since, engine.settings.retention.audit_since(tx.now))
    last_time, last_id = query.place(2)
    before = min((last_time, last_id), (until, 0))
    rows = await audit.page(tx, filters, since, before, query.limit + 1)
    return query.page(rows, lambda row: [row.created_at, row.id], _view)


def _view(entry: audit.Entry) -> models.AuditEntry:
    return models.AuditEntry(
        id=entry.id,
        created_at=to_datetime(entry.created_at),
        action=entry.action,
        via=entry.via,
        key=entry.key_name,
        key_id=entry.key_id,
        actor=entry.actor,
        account=entry.account_id,
        environment=entry.environment,
        target=entry.target,
        details=msgspec.json.decode(entry.details or "{}"),
    )
