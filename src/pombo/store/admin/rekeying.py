"""Encrypting everything again under a new key, in short transactions beside running nodes."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from pombo.store.access import audit
from pombo.store.driver import Row, Store, StoreError, Transaction
from pombo.store.migrate import get_fact, set_fact
from pombo.store.vault import KEY_CHECK, OLD_KEY_CHECK, SEALED, SealedColumn, Vault, sealed_after

_PAUSE_S = 0.05  # Before trying again the rows that a node had locked.


async def rekey(store: Store, vault: Vault) -> int:
    """Move from the vault's old key to its new one, and say how many values that changed.

    If it is interrupted the database needs both keys, and another call finishes the work.
    """
    async with store.read() as tx:
        await vault.require(tx, store.name)
    async for _ in _outdated(store, vault):
        pass  # This finds a damaged value before anything is changed.
    async with store.migrating() as tx:
        check = await get_fact(tx, KEY_CHECK)
        if check and not vault.key.passes(check):
            await set_fact(tx, OLD_KEY_CHECK, check)
            # This waits for the transactions that are encrypting with the old key.
            await set_fact(tx, KEY_CHECK, vault.key.new_check())
            await audit.record(tx, "secret_key.changed")
    total, finished = 0, False
    while not finished:
        finished = True
        async for column, keys in _outdated(store, vault):
            async with store.write() as tx:
                changed = await _reseal(tx, vault, column, keys)
            total += changed
            if changed < len(keys):
                finished = False
                await asyncio.sleep(_PAUSE_S)
    async with store.write() as tx:
        await tx.fetch("DELETE FROM facts WHERE name = $1", OLD_KEY_CHECK)
    return total


async def _outdated(store: Store, vault: Vault) -> AsyncIterator[tuple[SealedColumn, list[int]]]:
    """The rows that the new key does not open, a batch at a time."""
    for column in SEALED:
        after = 0
        while rows := await _read_batch(store, column, after):
            after = rows[-1][0]
            outdated = [row for row in rows if not vault.key.opens(row[2], row[1])]
            for _, owner, sealed in outdated:
                if not (vault.old_key and vault.old_key.opens(sealed, owner)):
                    raise StoreError(f"{owner} is damaged. `pombo db check` says more.")
            if outdated:
                yield column, [row[0] for row in outdated]


async def _read_batch(store: Store, column: SealedColumn, after: int) -> Sequence[Row]:
    async with store.read() as tx:
        return await sealed_after(tx, column, after)


async def _reseal(tx: Transaction, vault: Vault, column: SealedColumn, keys: list[int]) -> int:
    """It never waits for a row, so it cannot deadlock with a node."""
    table, key, owner, value = column
    sql = f"""SELECT {key}, {owner}, {value} FROM {table}
        WHERE {key} = ANY($1) AND {value} IS NOT NULL FOR UPDATE SKIP LOCKED"""
    seal = await vault.sealer(tx)
    rows = [
        (row_key, seal(vault.open(sealed, row_owner), row_owner))
        for row_key, row_owner, sealed in await tx.fetch(sql, keys)
    ]
    await tx.execute_each(f"UPDATE {table} SET {value} = $2 WHERE {key} = $1", rows)
    return len(rows)
