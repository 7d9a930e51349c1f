"""Bringing a database up to date, and the few facts it keeps about itself."""

from importlib.resources import files
from string import Template

from pombo.store.driver import Store, StoreError, Transaction


def migrations() -> list[str]:
    scripts = (files("pombo.store") / "migrations").iterdir()
    return [script.read_text() for script in sorted(scripts, key=lambda script: script.name)]


async def migrate(store: Store) -> None:
    scripts = migrations()
    async with store.migrating() as tx:
        await tx.run_script(
            "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)"
        )
        version = int(await get_fact(tx, "version") or 0)
        if version > len(scripts):
            raise StoreError(
                f"{store.name} was written by a newer Pombo (format {version}; this one reads up "
                f"to {len(scripts)}). Upgrade Pombo, or restore a backup."
            )
        for number, script in enumerate(scripts[version:], version + 1):
            await tx.run_script(Template(script).substitute(store.column_types))
            await set_fact(tx, "version", str(number))


async def get_fact(tx: Transaction, name: str) -> str | None:
    rows = await tx.fetch("SELECT value FROM facts WHERE name = $1", name)
    return rows[0][0] if rows else None


async def set_fact(tx: Transaction, name: str, value: str) -> None:
    await tx.fetch(
        "INSERT INTO facts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        name,
        value,
    )
