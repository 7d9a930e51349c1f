"""Encryption at rest: AES-256-GCM, under a key derived from the operator's secret key."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pombo.store.driver import StoreError, Transaction, Unavailable
from pombo.store.migrate import get_fact, set_fact

_NONCE_BYTES = 12
_CHECK = "key_check"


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
        return self._passes(check)

    async def require(self, tx: Transaction, database: str) -> None:
        if not await self.fits(tx):
            raise StoreError(
                f"The secret key is not the one that {database} was encrypted with. "
                "Set POMBO_SECRET_KEY to that key."
            )

    async def confirm(self, tx: Transaction, hold: bool) -> None:
        """That the key has not been changed under this node; with `hold`, nor can be in `tx`."""
        sql = f"SELECT value FROM facts WHERE name = $1 {'FOR SHARE' if hold else ''}"
        if not all(self._passes(row[0]) for row in await tx.fetch(sql, _CHECK)):
            raise Unavailable("the secret key was changed: restart this node with the new one")

    def _passes(self, check: str) -> bool:
        try:
            self.open(bytes.fromhex(check), _CHECK)
        except InvalidTag:
            return False
        return True
