"""Notices that wait to be published. Unlike the outbox, only Pombo writes to this table."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pombo.models import NOTICES_ACCOUNT
from pombo.store.driver import Transaction
from pombo.store.turn.outbox import Entry


async def add(tx: Transaction, notices: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """Notices are kept only for a platform that has created the account to receive them."""
    await tx.execute_each(
        "INSERT INTO notices (type, data) SELECT $2, $3 FROM accounts WHERE id = $1",
        [(NOTICES_ACCOUNT, kind, msgspec.json.encode(data).decode()) for kind, data in notices],
    )


async def take(tx: Transaction, limit: int) -> list[Entry]:
    """Delete the oldest notices, and return them in order."""
    sql = "SELECT id, type, data FROM notices ORDER BY id LIMIT $1"
    rows = await tx.fetch(sql, limit)
    await tx.fetch("DELETE FROM notices WHERE id = ANY($1)", [row[0] for row in rows])
    return [Entry(row_id, NOTICES_ACCOUNT, kind, data) for row_id, kind, data in rows]


async def forget_all(tx: Transaction) -> None:
    await tx.fetch("DELETE FROM notices")
