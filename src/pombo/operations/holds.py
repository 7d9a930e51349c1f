"""Operations on holds. An account id of None stands for the whole service."""

from datetime import datetime

from pombo import models
from pombo.domain.records import Account
from pombo.domain.times import to_datetime
from pombo.engine import Engine, holding
from pombo.operations.accounts import lock_account
from pombo.operations.paging import Paging
from pombo.rules import holding as hold_rules
from pombo.store import Transaction, accounts, holds
from pombo.store.access import audit


def is_held(engine: Engine, account: Account) -> bool:
    """Whether the account's waiting deliveries are held, by its own hold or by the service's."""
    return hold_rules.is_held(account, engine.context.cache.hold)


def service_is_held(engine: Engine) -> bool:
    return engine.context.cache.hold.held_at is not None


async def get_hold(engine: Engine, account_id: str | None) -> models.Hold:
    if account_id is not None:
        async with engine.reading(account_id) as (tx, account):
            return await _of_account(engine, tx, account)
    async with engine.store.read() as tx:
        hold, (backlog, _) = await holds.get_service_hold(tx), await accounts.backlog(tx)
        expiry = await holds.first_expiry(tx, engine.settings.retention.bodies_us, None)
    return _view(None, hold.held_at, hold.reason, backlog, expiry)


async def list_held_accounts(engine: Engine, paging: Paging) -> models.Page[models.Hold]:
    async with engine.store.read() as tx:
        keys = await holds.held_accounts(tx, paging.before(), paging.limit + 1)
        found = await accounts.with_keys(tx, keys)
        rows = [(key, await _of_account(engine, tx, found[key])) for key in keys]
    return paging.page(rows, lambda row: row[:1], lambda row: row[1])


async def place_hold(engine: Engine, account_id: str | None, new: models.NewHold) -> models.Hold:
    """A hold that is in place already keeps its time, and its reason unless one is given."""
    if account_id is None:
        await holding.place(engine.context.cache, new.reason)
        return await get_hold(engine, None)
    async with engine.store.write() as tx:
        account = await lock_account(tx, account_id)
        if account.held_at is None or new.reason not in (None, account.hold_reason):
            account.held_at, account.hold_reason = account.held_at or tx.now, new.reason
            await holds.save_account_hold(tx, account)
            await audit.record(tx, "hold.placed", account, reason=new.reason)
        return await _of_account(engine, tx, account)


async def lift_hold(engine: Engine, account_id: str | None) -> None:
    if account_id is None:
        return await holding.lift(engine.store, engine.context.cache)
    async with engine.context.open() as unit:
        account = await lock_account(unit.tx, account_id)
        if account.held_at is not None:
            account.held_at, account.hold_reason, account.released_at = None, None, unit.tx.now
            await holds.save_account_hold(unit.tx, account)
            await audit.record(unit.tx, "hold.lifted", account)
            await unit.load_accounts([account])  # Saving it works out when it next needs a turn.
    engine.loop.note(unit)


async def _of_account(engine: Engine, tx: Transaction, account: Account) -> models.Hold:
    expiry = await holds.first_expiry(tx, engine.settings.retention.bodies_us, account)
    return _view(account.id, account.held_at, account.hold_reason, account.ledger.backlog, expiry)


def _view(
    account_id: str | None,
    held_at: int | None,
    reason: str | None,
    backlog: int,
    expiry: int | None,
) -> models.Hold:
    held = held_at is not None
    return models.Hold(account_id, held, _time(held_at), reason, backlog, _time(expiry))


def _time(moment: int | None) -> datetime | None:
    return None if moment is None else to_datetime(moment)
