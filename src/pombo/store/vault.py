"""Encryption at rest: AES-256-GCM, under a key derived from the operator's secret key."""

import os
from collections.abc import AsyncIterator, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pombo.store.driver import Row, StoreError, Transaction
from pombo.store.migrate import get_fact, set_fact

_NONCE_BYTES = 12
_CHECK = "key_check"
_BATCH = 500


class Vault:
    def __init__(self, secret_key: str) -> None:
        key = HKDF(SHA256(), 32, salt=None, info=b"pombo vault").derive(secret_key.encode())
        self._cipher = AESGCM(key)

    def seal(self, plain: bytes, owner: str) -> bytes:
        """The result opens only for the same `owner`, so it cannot be moved to another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner.encode())

    async def claim(self, tx: Transaction) -> None:
        """Record that this is the database's key."""
        await set_fact(tx, _CHECK, self.seal(b"", _CHECK).hex())

    async def fits(self, tx: Transaction) -> bool:
        """Whether this is the database's key. A new database takes the first one it is given."""
        check = await get_fact(tx, _CHECK)
        if check is None:
            await self.claim(tx)
            return True
        return self._opens(check)

    async def require(self, tx: Transaction, database: str) -> None:
        if not await self.fits(tx):
            raise StoreError(
                f"The secret key is not the one that {database} was encrypted with. "
                "Set POMBO_SECRET_KEY to that key."
            )

    def _opens(self, check: str) -> bool:
        try:
            self.open(bytes.fromhex(check), _CHECK)
        except InvalidTag:
            return False
        return True


async def sealed_credentials(tx: Transaction) -> AsyncIterator[Sequence[Row]]:
    """Every endpoint's key, id and encrypted credentials, a batch at a time."""
    sql = """SELECT key, id, credentials FROM endpoints
        WHERE key > $1 AND credentials IS NOT NULL ORDER BY key LIMIT $2"""
    after = 0
    while rows := await tx.fetch(sql, after, _BATCH):
        yield rows
        after = rows[-1][0]
