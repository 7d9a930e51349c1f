"""Operations on accounts and their policies."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec import UNSET

from pombo import models
from pombo.domain import metadata
from pombo.domain.ids import checked_id, is_id
from pombo.domain.policy import NOTICES_POLICY
from pombo.domain.records import Account
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.engine import Engine
from pombo.operations import views
from pombo.operations.paging import Paging
from pombo.store import Transaction, accounts, endpoints
from pombo.store.access import audit
from pombo.store.svix import applications, imports
from pombo.store.turn import notices, outbox


async def put_account(
    engine: Engine,
    account_id: str,
    change: models.AccountChange,
    name: Callable[[Transaction, Account, bool], Awaitable[None]] | None = None,
) -> tuple[models.Account, bool]:
    """Create or update an account. Return it, and whether it is new.

    `name` gives the locked account its names in Svix's API, knowing whether it is new.
    """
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
        before = msgspec.structs.replace(account)
        if name:
            await name(unit.tx, account, is_new)
        elif is_new:
            await require_free_name(unit.tx, account, account_id)
        for field, value in fields.items():
            setattr(account, field, value)
        await _record_change(unit.tx, None if is_new else before, account)
        if account != before:
            account.updated_at = unit.tx.now
        await accounts.save_settings(unit.tx, account)
        # When the unit of work ends, it applies the new policy to the loaded account's queues.
        await unit.load_accounts(locked)
    engine.loop.note(unit)
    return views.account(account, unit.tx.now), is_new


def name_taken() -> Refusal:
    return Refusal("external_id_conflict", "Another account has this name, as its id or its uid.")


async def require_free_name(tx: Transaction, account: Account, name: str) -> None:
    if set(await applications.ids_named(tx, name)) - {account.id}:
        raise name_taken()


async def _record_change(tx: Transaction, before: Account | None, after: Account) -> None:
    """Platforms repeat this call freely, so one that changes nothing leaves no entry."""
    if before is None:
        await audit.record(tx, "account.created", after, policy=after.policy)
    elif changed := audit.changed_fields(before, after):
        policies = {"policy": after.policy, "previous_policy": before.policy}
        details: dict[str, Any] = policies if "policy" in changed else {}
        await audit.record(tx, "account.changed", after, changed=changed, **details)


async def get_account(engine: Engine, account_id: str) -> models.Account:
    async with engine.reading(account_id) as (tx, account):
        return views.account(account, tx.now)


async def list_accounts(engine: Engine, paging: Paging) -> models.Page[models.Account]:
    async with engine.store.read() as tx:
        rows = await accounts.page(tx, paging.before(), paging.limit + 1)
    return paging.page(rows, lambda row: [row.key], lambda row: views.account(row, tx.now))


async def lock_account(tx: Transaction, account_id: str) -> Account:
    """Lock the account's row alone. Unlike `Engine.locked`, this works on a damaged account."""
    for account in await accounts.lock(tx, checked_id("account", account_id)):
        return account
    raise not_found("account")


async def delete_account(engine: Engine, account_id: str) -> None:
    """Make the account unreachable at once. Retention deletes its rows later."""
    async with engine.store.write() as tx:
        account = await lock_account(tx, account_id)
        await audit.record(tx, "account.deleted", account)
        await accounts.mark_deleted(tx, account.key)
        await endpoints.remove_all(tx, account.key)
        if engine.store.shared:  # On SQLite no other transaction can be writing.
            await outbox.fence(tx, account_id)
        await outbox.forget_account(tx, account_id)
        if account.svix_id:
            await imports.forget_application(tx, engine.vault, account.svix_id)
        if account_id == models.NOTICES_ACCOUNT:
            await notices.forget_all(tx)
    engine.endpoints.forget(account.key)
    engine.context.set_aside.remove(account_id)


def list_policies(engine: Engine, paging: Paging) -> models.Page[models.Policy]:
    rows = list(enumerate(engine.settings.all_policies.values()))[: paging.before()]
    return paging.page(rows[::-1], lambda row: row[:1], lambda row: row[1].describe())


def get_policy(engine: Engine, name: str) -> models.Policy:
    if name not in engine.settings.all_policies:
        raise not_found("policy")
    return engine.settings.all_policies[name].describe()
