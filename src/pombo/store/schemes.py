"""Which signature schemes the endpoints use, without decrypting them at every start."""

from contextlib import suppress

import msgspec
from cryptography.exceptions import InvalidTag

from pombo.domain.records import Credentials
from pombo.store.driver import Transaction
from pombo.store.vault import CREDENTIALS, Vault, sealed_values

_decode = msgspec.json.Decoder(Credentials).decode


async def copy_names_once(tx: Transaction, vault: Vault) -> None:
    """Fill in `signature_scheme` for the endpoints that were stored before that column."""
    if not await tx.fetch("DELETE FROM facts WHERE name = 'schemes_to_copy' RETURNING name"):
        return
    async for rows in sealed_values(tx, CREDENTIALS):
        names = []
        for key, endpoint_id, sealed in rows:
            with suppress(InvalidTag):  # One damaged endpoint must not stop the upgrade.
                if signature := _decode(vault.open(sealed, endpoint_id)).signature:
                    names.append((key, signature.scheme))
        await tx.execute_each("UPDATE endpoints SET signature_scheme = $2 WHERE key = $1", names)


async def in_use(tx: Transaction) -> dict[str, str]:
    """Each scheme that an endpoint has, with the id of one such endpoint."""
    sql = """SELECT signature_scheme, min(id) FROM endpoints
        WHERE signature_scheme IS NOT NULL AND removed_at IS NULL GROUP BY signature_scheme"""
    return {row[0]: row[1] for row in await tx.fetch(sql)}
