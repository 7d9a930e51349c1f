"""Opening the database, and checking that it and the settings belong together."""

from hashlib import sha256
from pathlib import Path

import msgspec

from pombo.config import Settings
from pombo.engine.mirror import Mirror
from pombo.store import Clock, Store, StoreError, Unavailable, accounts
from pombo.store.migrate import get_fact, migrate, set_fact
from pombo.store.sqlite import SqliteStore
from pombo.store.vault import Vault


async def open_store(settings: Settings, clock: Clock | None = None) -> Store:
    if settings.database is None:
        return SqliteStore.open(Path(settings.data_dir) / "pombo.db", clock)
    from pombo.store.postgres import PostgresStore  # SQLite's users need not wait for it to load.

    return await PostgresStore.open(settings.database, clock)


async def prepare(store: Store, settings: Settings, vault: Vault, mirror: Mirror) -> None:
    try:
        await migrate(store)
        await _check(store, settings, vault)
        await mirror.refresh()
    except Unavailable as error:
        raise StoreError(f"{store.name} is unavailable: {error}") from None


async def _check(store: Store, settings: Settings, vault: Vault) -> None:
    async with store.migrating() as tx:
        if not await vault.fits(tx):
            raise StoreError(
                f"The secret key is not the one that {store.name} was encrypted with. "
                "Set POMBO_SECRET_KEY to that key."
            )
        policies = sha256(msgspec.json.encode(settings.all_policies, order="sorted")).hexdigest()
        for name, account_id in (await accounts.policies_in_use(tx)).items():
            if name not in settings.all_policies:
                raise StoreError(
                    f"policies.{name} is not in the configuration, but account {account_id} has "
                    "that policy. Define it again, and move its accounts before removing it."
                )
        if await get_fact(tx, "policies") != policies:
            await set_fact(tx, "policies", policies)
            await accounts.wake_all(tx)  # A new limit may let waiting deliveries go at once.
