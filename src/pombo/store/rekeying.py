"""Encrypting everything again under another key."""

from cryptography.exceptions import InvalidTag

from pombo.store.driver import Store, StoreError
from pombo.store.vault import Vault

_BATCH = 500
_SEALED = """SELECT key, id, credentials FROM endpoints
    WHERE key > $1 AND credentials IS NOT NULL ORDER BY key LIMIT $2"""
# An endpoint may have been removed since it was read.
_RESEAL = "UPDATE endpoints SET credentials = $2 WHERE key = $1 AND credentials IS NOT NULL"


async def rekey(store: Store, old: Vault, new: Vault) -> None:
    """One transaction, so exactly one of the keys fits. Does nothing if it is the new one."""
    async with store.migrating() as tx:
        if await new.fits(tx):
            return
        await old.require(tx, store.name)
        await new.claim(tx)  # First: it waits for those who write secrets, and stops any more.
        after = 0
        while rows := await tx.fetch(_SEALED, after, _BATCH):
            resealed = []
            for key, owner, sealed in rows:
                try:
                    resealed.append((key, new.seal(old.open(sealed, owner), owner)))
                except InvalidTag:
                    raise StoreError(f"Endpoint {owner} is damaged. Nothing changed.") from None
            await tx.execute_each(_RESEAL, resealed)
            after = rows[-1][0]
