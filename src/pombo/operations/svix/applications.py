"""Applications: accounts under Svix's two names, an id that is fixed and a uid that can change."""

import secrets

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from pombo import models
from pombo.domain.ids import checked_id
from pombo.domain.records import Account
from pombo.domain.refusal import Refusal, not_found
from pombo.engine import Engine
from pombo.operations import accounts as account_operations
from pombo.operations.accounts import name_taken, require_free_name
from pombo.store import Transaction, accounts
from pombo.store.svix import applications
from pombo.store.svix.scanning import Found, Window


async def find(engine: Engine, name: str) -> Account | None:
    async with engine.store.read() as tx:
        for account_id in await applications.ids_named(tx, checked_id("account", name)):
            return await accounts.get(tx, account_id)
    return None


async def get(engine: Engine, name: str) -> Account:
    if account := await find(engine, name):
        return account
    raise not_found("application")


async def list_applications(engine: Engine, window: Window) -> Found[Account]:
    async with engine.store.read() as tx:
        return await applications.page(tx, window)


async def create(
    engine: Engine, uid: str | None, settings: models.AccountChange, svix_id: str | None = None
) -> Account:
    """The account's own id is the uid, so that it has one name everywhere.

    If there is no uid, or a renamed application's account still has that id, it is Svix's id.
    """
    svix_id = svix_id or f"app_{secrets.token_hex(14)[:27]}"
    async with engine.store.read() as tx:
        account_id = uid if uid and not await accounts.get(tx, uid) else svix_id

    async def name(tx: Transaction, account: Account, is_new: bool) -> None:
        if not is_new:
            raise name_taken()
        await _set_names(tx, account, svix_id, uid)

    settings = replace(settings, envelope="none", svix_headers=True)
    await account_operations.put_account(engine, account_id, settings, name)
    return await get(engine, svix_id)


async def get_or_create(
    engine: Engine, uid: str, settings: models.AccountChange
) -> tuple[Account, bool]:
    """Return the application with this uid, and whether it is new."""
    if account := await find(engine, uid):
        return account, False
    try:
        return await create(engine, uid, settings), True
    except Refusal as refusal:
        if refusal.code != name_taken().code:
            raise
    return await get(engine, uid), False  # Another request has just made it.


async def change(
    engine: Engine, known: Account, uid: str | UnsetType | None, settings: models.AccountChange
) -> Account:
    svix_id = known.svix_names[0]

    async def rename(tx: Transaction, account: Account, _is_new: bool) -> None:
        if account.key != known.key:
            raise not_found("application")  # It has been deleted since it was read.
        if uid is not UNSET and uid != account.svix_names[1]:
            await _set_names(tx, account, svix_id, uid)

    await account_operations.put_account(engine, known.id, settings, rename)
    return await get(engine, svix_id)


async def _set_names(tx: Transaction, account: Account, svix_id: str, uid: str | None) -> None:
    await applications.lock_names(tx)
    for name in filter(None, (svix_id, uid)):
        await require_free_name(tx, account, name)
    account.svix_id, account.svix_uid = svix_id, uid
    await applications.save_names(tx, account)
