"""Encryption at rest: AES-256-GCM, under a key derived from the operator's secret key.

While the key is being changed, a node has two keys and can decrypt with either. The database says
which one to encrypt with, so all nodes change over at the same moment.
"""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pombo.store.driver import LockedOut, Row, StoreError, Transaction
from pombo.store.migrate import get_fact, set_fact

# Each of these facts is an empty text, encrypted. The first is under the key that new values get.
# The second exists during a change of key, and is under the key that some values still have.
KEY_CHECK = "key_check"
OLD_KEY_CHECK = "old_key_check"

_NONCE_BYTES = 12
_BATCH = 500


class SealedColumn(NamedTuple):
    table: str
    key: str  # A unique column of positive numbers.
    owner: str  # The column whose text the value is bound to.
    value: str


CREDENTIALS = SealedColumn("endpoints", "key", "id", "credentials")
# All that a change of key has to encrypt again.
SEALED = [
    CREDENTIALS,
    SealedColumn("saved_answers", "key", "digest", "answer"),
    SealedColumn("svix_imports", "key", "name", "digests"),
]


class Key:
    def __init__(self, secret_key: str) -> None:
        key = HKDF(SHA256(), 32, salt=None, info=b"pombo vault").derive(secret_key.encode())
        self._cipher = AESGCM(key)

    def seal(self, plain: bytes, owner: str) -> bytes:
        """The result opens only for the same `owner`, so it cannot be moved to another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner.encode())

    def opens(self, sealed: bytes, owner: str) -> bool:
        try:
            self.open(sealed, owner)
        except InvalidTag:
            return False
        return True

    def new_check(self) -> str:
        return self.seal(b"", KEY_CHECK).hex()

    def passes(self, check: str) -> bool:
        return self.opens(bytes.fromhex(check), KEY_CHECK)


class Vault:
    def __init__(self, secret_key: str, old_secret_key: str | None = None) -> None:
        self.key = Key(secret_key)
        self.old_key = Key(old_secret_key) if old_secret_key else None

    def open(self, sealed: bytes, owner: str) -> bytes:
        if self.old_key:
            with suppress(InvalidTag):
                return self.old_key.open(sealed, owner)
        return self.key.open(sealed, owner)

    async def sealer(self, tx: Transaction) -> Callable[[bytes, str], bytes]:
        """Return the function that encrypts for this transaction. The key cannot change in it."""
        [(check,)] = await tx.fetch("SELECT value FROM facts WHERE name = $1 FOR SHARE", KEY_CHECK)
        if key := self._key_for(check):
            return key.seal
        raise LockedOut(KEY_CHECK)

    async def fits(self, tx: Transaction) -> bool:
        """Whether these keys open all that the database holds."""
        sql = "SELECT value FROM facts WHERE name = ANY($1)"
        return all(self._key_for(row[0]) for row in await tx.fetch(sql, [KEY_CHECK, OLD_KEY_CHECK]))

    async def require(self, tx: Transaction, database: str) -> None:
        """Refuse keys that do not fit. A new database takes the first key that it is given."""
        if await get_fact(tx, KEY_CHECK) is None:
            await set_fact(tx, KEY_CHECK, self.key.new_check())
        elif await self.fits(tx):
            return
        elif await get_fact(tx, OLD_KEY_CHECK):
            raise StoreError(
                f"A change of the secret key of {database} is not finished. Run `pombo db rekey` "
                "again, or set POMBO_SECRET_KEY to the new key and POMBO_OLD_SECRET_KEY to the old."
            )
        else:
            raise StoreError(
                f"The secret key is not the one that {database} was encrypted with. "
                "Set POMBO_SECRET_KEY to that key."
            )

    def _key_for(self, check: str) -> Key | None:
        return next((key for key in (self.key, self.old_key) if key and key.passes(check)), None)


async def sealed_values(tx: Transaction, column: SealedColumn) -> AsyncIterator[Sequence[Row]]:
    """The key, owner and encrypted value of every row that has one, a batch at a time."""
    after = 0
    while rows := await sealed_after(tx, column, after):
        yield rows
        after = rows[-1][0]


async def sealed_after(tx: Transaction, column: SealedColumn, after: int) -> Sequence[Row]:
    table, key, owner, value = column
    sql = f"""SELECT {key}, {owner}, {value} FROM {table}
        WHERE {key} > $1 AND {value} IS NOT NULL ORDER BY {key} LIMIT $2"""
    return await tx.fetch(sql, after, _BATCH)
