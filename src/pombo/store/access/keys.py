"""API keys. Only their digests are stored."""

from collections.abc import Sequence

from pombo.domain.times import to_datetime
from pombo.models import Key, Scope
from pombo.store.access.audit import Who
from pombo.store.driver import Transaction


async def add(tx: Transaction, key_id: str, name: str, scope: Scope, digest: bytes) -> None:
    sql = "INSERT INTO api_keys (id, name, scope, created_at, digest) VALUES ($1, $2, $3, $4, $5)"
    await tx.fetch(sql, key_id, name, scope, tx.now, digest)


async def count(tx: Transaction) -> int:
    return int((await tx.fetch("SELECT count(*) FROM api_keys"))[0][0])


async def page(tx: Transaction, before: int, limit: int) -> Sequence[tuple[int, Key]]:
    sql = """SELECT key, id, name, scope, created_at FROM api_keys WHERE key < $1
        ORDER BY key DESC LIMIT $2"""
    return [
        (place, Key(key_id, name, scope, to_datetime(created_at)))
        for place, key_id, name, scope, created_at in await tx.fetch(sql, before, limit)
    ]


async def scopes(tx: Transaction) -> dict[bytes, tuple[Scope, Who]]:
    """Each key's scope, and how the audit log names it, by the key's digest."""
    rows = await tx.fetch("SELECT digest, scope, name, id FROM api_keys")
    return {digest: (scope, Who("api", name, key_id)) for digest, scope, name, key_id in rows}


async def delete(tx: Transaction, key_id: str) -> str | None:
    """Returns the key's name, or None if there was no such key."""
    rows = await tx.fetch("DELETE FROM api_keys WHERE id = $1 RETURNING name", key_id)
    return rows[0][0] if rows else None
