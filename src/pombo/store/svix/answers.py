"""The saved answers to requests that had an idempotency key. They are encrypted."""

from pombo.store.driver import Transaction
from pombo.store.svix.applications import NAMED


async def claim(tx: Transaction, digest: str, until: int) -> bool:
    """Take the right to run a request, unless another has it or has saved its answer."""
    sql = """INSERT INTO saved_answers (digest, expires_at) VALUES ($1, $2)
        ON CONFLICT (digest) DO UPDATE SET expires_at = $2, account = NULL, answer = NULL
        WHERE saved_answers.expires_at <= $3 RETURNING 1"""
    return bool(await tx.fetch(sql, digest, until, tx.now))


async def get(tx: Transaction, digest: str) -> bytes | None:
    rows = await tx.fetch("SELECT answer FROM saved_answers WHERE digest = $1", digest)
    return rows[0][0] if rows else None


async def save(
    tx: Transaction, digest: str, application: str | None, sealed: bytes, until: int
) -> None:
    """The answer is deleted with the application that it is about."""
    sql = f"""UPDATE saved_answers SET answer = $3, expires_at = $4,
        account = (SELECT key FROM ({NAMED}) named LIMIT 1) WHERE digest = $2"""
    await tx.fetch(sql, application, digest, sealed, until)


async def release(tx: Transaction, digest: str) -> None:
    await tx.fetch("DELETE FROM saved_answers WHERE digest = $1 AND answer IS NULL", digest)


async def forget_account(tx: Transaction, account_key: int) -> None:
    await tx.fetch("DELETE FROM saved_answers WHERE account = $1", account_key)
