"""Operations on accounts and their policies."""

import msgspec
from msgspec import UNSET

from pombo import models
from pombo.domain import metadata
from pombo.domain.ids import is_id
from pombo.domain.policy import NOTICES_POLICY
from pombo.domain.refusal import invalid, not_found
from pombo.engine import Engine
from pombo.operations import views
from pombo.operations.paging import Paging
from pombo.store import accounts, endpoints, notices, outbox


async def put_account(
    engine: Engine, account_id: str, change: models.AccountChange
) -> tuple[models.Account, bool]:
    """Create or update an account. Return it, and whether it is new."""
    settings = engine.settings
    if not is_id("account", account_id):
        raise invalid("account", f"an id is 1 to {models.MAX_NAME} letters, digits and ._-:@+|.")
    if change.policy is not UNSET and change.policy not in settings.all_policies:
        raise invalid("policy", f"use one of {', '.join(settings.all_policies)}.")
    fields = msgspec.to_builtins(change)
    if change.metadata is not UNSET:
        metadata.check_metadata(change.metadata)
        fields["metadata"] = metadata.to_column(change.metadata)
    default = NOTICES_POLICY if account_id == models.NOTICES_ACCOUNT else settings.default_policy
    policy = settings.all_policies[default if change.policy is UNSET else change.policy]

    async with engine.context.open() as unit:
        is_new = await accounts.create(unit.tx, account_id, policy.name, policy.envelope)
        locked = await accounts.lock(unit.tx, account_id)
        if not locked:
            raise not_found("account")  # It was deleted between the two statements.
        [account] = locked
        for name, value in fields.items():
            setattr(account, name, value)
        await accounts.save_settings(unit.tx, account)
        # When the unit of work ends, it applies the new policy to the loaded account's queues.
        await unit.load_accounts(locked)
    engine.loop.note(unit)
    return views.account(account, unit.tx.now), is_new


async def get_account(engine: Engine, account_id: str) -> models.Account:
    async with engine.reading(account_id) as (tx, account):
        return views.account(account, tx.now)


async def list_accounts(engine: Engine, paging: Paging) -> models.Page[models.Account]:
    async with engine.store.read() as tx:
        rows = await accounts.page(tx, paging.before(), paging.limit + 1)
    return paging.page(rows, lambda row: [row.key], lambda row: views.account(row, tx.now))


async def delete_account(engine: Engine, account_id: str) -> None:
    """Make the account unreachable at once. Retention deletes its rows later."""
    async with engine.store.write() as tx:
        locked = await accounts.lock(tx, account_id) if is_id("account", account_id) else []
        if not locked:
            raise not_found("account")
        await accounts.mark_deleted(tx, locked[0].key)
        await endpoints.remove_all(tx, locked[0].key)
        if engine.store.shared:  # On SQLite no other transaction can be writing.
            await outbox.fence(tx, account_id)
        await outbox.forget_account(tx, account_id)
        if account_id == models.NOTICES_ACCOUNT:
            await notices.forget_all(tx)
    engine.endpoints.forget(locked[0].key)
    engine.context.set_aside.remove(account_id)


def list_policies(engine: Engine, paging: Paging) -> models.Page[models.Policy]:
    rows = list(enumerate(engine.settings.all_policies.values()))[: paging.before()]
    return paging.page(rows[::-1], lambda row: row[:1], lambda row: row[1].describe())


def get_policy(engine: Engine, name: str) -> models.Policy:
    if name not in engine.settings.all_policies:
        raise not_found("policy")
    return engine.settings.all_policies[name].describe()
