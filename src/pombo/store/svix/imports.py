"""What the last import read from Svix, for each application and event type."""

import msgspec
from msgspec import Struct

from pombo.store.driver import Transaction
from pombo.store.vault import Vault


class LastRead(Struct, omit_defaults=True):
    digests: dict[str, str] = {}  # Of each field's value.
    withheld: list[str] = []
    endpoints: dict[str, "LastRead"] = {}  # By their ids in Svix.


def application_name(svix_id: str) -> str:
    return f"application {svix_id}"


async def get(tx: Transaction, vault: Vault, name: str) -> LastRead | None:
    rows = await tx.fetch("SELECT digests FROM svix_imports WHERE name = $1", name)
    return msgspec.json.decode(vault.open(rows[0][0], name), type=LastRead) if rows else None


async def save(tx: Transaction, vault: Vault, name: str, read: LastRead) -> None:
    """It is encrypted because a short password could be guessed from its digest."""
    seal = await vault.sealer(tx)
    sql = """INSERT INTO svix_imports (name, digests) VALUES ($1, $2)
        ON CONFLICT (name) DO UPDATE SET digests = excluded.digests"""
    await tx.fetch(sql, name, seal(msgspec.json.encode(read), name))


async def forget_application(tx: Transaction, vault: Vault, svix_id: str) -> None:
    """Keep only the fact that it was imported, so that the next import leaves it deleted."""
    name, seal = application_name(svix_id), await vault.sealer(tx)
    nothing = seal(msgspec.json.encode(LastRead()), name)
    await tx.fetch("UPDATE svix_imports SET digests = $2 WHERE name = $1", name, nothing)
