"""Opening the database, and checking that it and the settings belong together."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from pombo.config import Settings
from pombo.engine import holding
from pombo.engine.cache import KeyAndSchemaCache
from pombo.engine.waking import wake_all
from pombo.store import Clock, Store, StoreError, Transaction, Unavailable, accounts, schemes
from pombo.store.migrate import apply_migrations, get_fact, pin, set_fact
from pombo.store.sqlite.driver import SqliteStore
from pombo.store.vault import KEY_CHECK, Vault


async def open_store(settings: Settings, clock: Clock | None = None) -> Store:
    if settings.database is None:
        return SqliteStore.open(Path(settings.data_dir) / "pombo.db", clock)
    from pombo.store.postgres.driver import PostgresStore

    return await PostgresStore.open(settings.database, clock)


async def prepare(store: Store, settings: Settings, vault: Vault, cache: KeyAndSchemaCache) -> None:
    try:
        await upgrade(store, settings, vault)
        await _apply_policies(store, settings)
        if settings.hold:
            await holding.place(cache, "Started with --hold.")
        await cache.refresh()
    except Unavailable as error:
        raise StoreError(f"{store.name} is unavailable: {error}") from None


async def upgrade(store: Store, settings: Settings, vault: Vault) -> None:
    """It is one transaction, so settings that are refused leave the format as it was."""
    async with store.migrating() as tx:
        await apply_migrations(tx, store)
        await vault.require(tx, store.name)
        await schemes.copy_names_once(tx, vault)
        await _require_names_in_use(tx, settings)
        await pin(tx, store, "version")
        if vault.old_key is None:  # A node with two keys carries on when the key is changed.
            await pin(tx, store, KEY_CHECK)


async def _require_names_in_use(tx: Transaction, settings: Settings) -> None:
    for name, account_id in (await accounts.policies_in_use(tx)).items():
        if name not in settings.all_policies:
            raise StoreError(
                f"policies.{name} is not in the configuration, but account {account_id} has "
                "that policy. Define it again, and move its accounts before removing it."
            )
    for name, endpoint_id in (await schemes.in_use(tx)).items():
        if name not in settings.signatures:
            raise StoreError(
                f"signatures.{name} is not in the configuration, but endpoint {endpoint_id} has "
                "that scheme. Define it again, and change its endpoints before removing it."
            )


async def _apply_policies(store: Store, settings: Settings) -> None:
    policies = _digest_of_policies(settings)
    async with store.read() as tx:
        if await get_fact(tx, "policies") == policies:
            return
    await wake_all(store)  # A new limit may let waiting deliveries go at once.
    async with store.write() as tx:
        await set_fact(tx, "policies", policies)


async def hand_over(store: Store, settings: Settings) -> None:
    """Wake all accounts if the policies have changed: this node set their times by the old ones."""
    with suppress(Unavailable):
        async with store.read() as tx:
            outdated = await get_fact(tx, "policies") != _digest_of_policies(settings)
        if outdated:
            await wake_all(store)


def _digest_of_policies(settings: Settings) -> str:
    return sha256(msgspec.json.encode(settings.all_policies, order="sorted")).hexdigest()
