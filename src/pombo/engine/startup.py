"""Opening the database, and checking that it and the settings belong together."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from pombo.config import Settings
from pombo.engine.mirror import Mirror
from pombo.store import Clock, Store, StoreError, Unavailable, accounts
from pombo.store.migrate import get_fact, migrate, set_fact
from pombo.store.sqlite import SqliteStore
from pombo.store.vault import Vault

_WAKING_BATCH = 500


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
        await vault.require(tx, store.name)
        policies = _digest_of_policies(settings)
        for name, account_id in (await accounts.policies_in_use(tx)).items():
            if name not in settings.all_policies:
                raise StoreError(
                    f"policies.{name} is not in the configuration, but account {account_id} has "
                    "that policy. Define it again, and move its accounts before removing it."
                )
        if await get_fact(tx, "policies") == policies:
            return
    await _wake_all(store)  # A new limit may let waiting deliveries go at once.
    async with store.write() as tx:
        await set_fact(tx, "policies", policies)


async def hand_over(store: Store, settings: Settings) -> None:
    """In a rolling change of policies, this node has put accounts to sleep by the old limits."""
    with suppress(Unavailable):
        async with store.read() as tx:
            outdated = await get_fact(tx, "policies") != _digest_of_policies(settings)
        if outdated:
            await _wake_all(store)


def _digest_of_policies(settings: Settings) -> str:
    return sha256(msgspec.json.encode(settings.all_policies, order="sorted")).hexdigest()


async def _wake_all(store: Store) -> None:
    """In short transactions that never wait while they hold a lock: other nodes are running."""
    after = 0
    while True:
        async with store.write() as tx:
            sleeping = await accounts.sleeping(tx, after, _WAKING_BATCH)
            if not sleeping:
                return
            woken = await accounts.wake(tx, sleeping, wait=False)
        for key in set(sleeping) - woken:
            async with store.write() as tx:
                await accounts.wake(tx, [key], wait=True)
        after = sleeping[-1]
