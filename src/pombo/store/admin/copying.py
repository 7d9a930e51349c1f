"""Copying a SQLite database into an empty PostgreSQL schema, in one transaction."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import apsw
import asyncpg

from pombo.store.driver import Row, StoreError
from pombo.store.migrate import apply_migrations
from pombo.store.postgres.connection import Connection
from pombo.store.postgres.driver import PostgresStore

_STEP = 1000
_COLUMNS = """SELECT attname, atttypid::regtype::text, attidentity <> '' FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'pombo'"
# For the types that SQLite does not have.
_READERS: dict[str, Callable[[Any], Any]] = {
    "boolean": bool,
    "timestamp with time zone": datetime.fromisoformat,
}


def count_rows(source: apsw.Connection) -> int:
    sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = source.execute(sql).fetchall()
    return sum(source.execute(f'SELECT count(*) FROM "{table}"').get for (table,) in tables)


async def copy(
    source: apsw.Connection, target: PostgresStore, advance: Callable[[int], None]
) -> None:
    async with target.migrating() as tx:
        if await tx.fetch(_TABLES):
            raise StoreError(
                f"{target.name} already has tables in the schema `pombo`. Use another database "
                "or, if they hold nothing that you need, DROP SCHEMA pombo CASCADE."
            )
        await apply_migrations(tx, target)
        for (table,) in await tx.fetch(_TABLES):
            try:
                await _copy_table(source, tx, table, advance)
            except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
                why = str(error).partition("\n")[0]
                raise StoreError(f"Nothing was copied: table {table}: {why}") from None
            except (ValueError, TypeError) as error:
                raise StoreError(f"Nothing was copied: table {table}: {error}") from None


async def _copy_table(
    source: apsw.Connection, tx: Connection, table: str, advance: Callable[[int], None]
) -> None:
    columns = await tx.fetch(_COLUMNS, table)
    names = [name for name, _, _ in columns]
    readers = [(at, _READERS[kind]) for at, (_, kind, _) in enumerate(columns) if kind in _READERS]

    def rows() -> Iterator[Row]:
        count = 0
        for count, row in enumerate(source.execute(f"SELECT {', '.join(names)} FROM {table}"), 1):
            values = list(row)
            for at, read in readers:
                if values[at] is not None:
                    values[at] = read(values[at])
            yield values
            if count % _STEP == 0:
                advance(_STEP)
        advance(count % _STEP)

    await tx.run_script(f"TRUNCATE {table}")  # Migrations put rows in some tables.
    await tx.raw.copy_records_to_table(table, columns=names, records=rows())
    await tx.run_script(f"ANALYZE {table}")
    # Not the largest key that is left: one that was deleted must not be given out again.
    used = source.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).get
    for name, _, is_serial in columns:
        if is_serial and used:
            await tx.fetch("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table, name, used)
