"""Bringing a database up to date, and the few facts it keeps about itself."""

from importlib.resources import files
from string import Template

from pombo.store.driver import Store, StoreError, Transaction

_FACT = "SELECT value FROM facts WHERE name = $1"
_FIND_FACTS_IN_POSTGRES = "SELECT 1 WHERE to_regclass('pombo.facts') IS NOT NULL"
_FIND_FACTS_IN_SQLITE = "SELECT 1 FROM sqlite_schema WHERE name = 'facts'"


def migrations() -> list[str]:
    scripts = (files("pombo.store") / "migrations").iterdir()
    return [script.read_text() for script in sorted(scripts, key=lambda script: script.name)]


async def migrate(store: Store) -> None:
    async with store.migrating() as tx:
        await apply_migrations(tx, store)


async def apply_migrations(tx: Transaction, store: Store) -> None:
    # IF NOT EXISTS would need the right to create tables even when the table exists.
    if not await tx.fetch(_FIND_FACTS_IN_POSTGRES if store.shared else _FIND_FACTS_IN_SQLITE):
        await tx.run_script("CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
    version = await _version(tx, store)
    for number, script in enumerate(migrations()[version:], version + 1):
        await tx.lock_out_nodes()
        await tx.run_script(Template(script).substitute(store.column_types))
        await set_fact(tx, "version", str(number))


async def require_current(store: Store) -> None:
    async with store.read() as tx:
        if await _version(tx, store) < len(migrations()):
            raise StoreError(f"{store.name} is in an older format. `pombo db migrate` upgrades it.")
        await pin(tx, store, "version")


async def pin(tx: Transaction, store: Store, *names: str) -> None:
    """From now on, use the database only for as long as these facts stay as they are."""
    rows = await tx.fetch("SELECT name, value FROM facts WHERE name = ANY($1)", list(names))
    store.pinned.update((name, value) for name, value in rows)


async def _version(tx: Transaction, store: Store) -> int:
    version, known = int(await get_fact(tx, "version") or 0), len(migrations())
    if version > known:
        raise StoreError(
            f"{store.name} was written by a newer Pombo (format {version}; this one reads up "
            f"to {known}). Upgrade Pombo, or restore a backup."
        )
    return version


async def get_fact(tx: Transaction, name: str) -> str | None:
    rows = await tx.fetch(_FACT, name)
    return rows[0][0] if rows else None


async def glance_at_fact(store: Store, name: str) -> str | None:
    """For polling: one statement, with no transaction around it."""
    rows = await store.glance(_FACT, name)
    return rows[0][0] if rows else None


async def set_fact(tx: Transaction, name: str, value: str) -> None:
    await tx.fetch(
        "INSERT INTO facts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        name,
        value,
    )
