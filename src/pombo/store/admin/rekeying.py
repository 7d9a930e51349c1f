"""Encrypting everything again under another key."""

from cryptography.exceptions import InvalidTag

from pombo.store.driver import Store, StoreError
from pombo.store.vault import Vault, sealed_credentials

_RESEAL = "UPDATE endpoints SET credentials = $2 WHERE key = $1"


async def rekey(store: Store, old: Vault, new: Vault) -> None:
    """One transaction, so exactly one of the keys fits. Does nothing if it is the new one."""
    async with store.migrating() as tx:
        if await new.fits(tx):
            return
        await old.require(tx, store.name)
        await tx.lock_out_nodes()
        await new.claim(tx)
        async for rows in sealed_credentials(tx):
            resealed = []
            for key, owner, sealed in rows:
                try:
                    resealed.append((key, new.seal(old.open(sealed, owner), owner)))
                except InvalidTag:
                    raise StoreError(f"Endpoint {owner} is damaged. Nothing changed.") from None
            await tx.execute_each(_RESEAL, resealed)
