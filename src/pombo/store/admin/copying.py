"""Copying a SQLite database into an empty PostgreSQL schema, in one transaction."""

from collections.abc import Callable, Iterable, Iterator

import apsw
import psycopg

from pombo.store.driver import Row, StoreError, Unavailable, Write
from pombo.store.migrate import apply_migrations
from pombo.store.postgres.connection import Connection
from pombo.store.postgres.driver import PostgresStore

_BATCH_ROWS = 2000
_BATCH_BYTES = 8 * 1024 * 1024
_COLUMNS = """SELECT attname, attidentity <> '' FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'pombo'"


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
            except (psycopg.Error, Unavailable) as error:
                why = str(error).partition("\n")[0]
                raise StoreError(f"Nothing was copied: table {table}: {why}") from None
            except (ValueError, TypeError) as error:
                raise StoreError(f"Nothing was copied: table {table}: {error}") from None


async def _copy_table(
    source: apsw.Connection, tx: Connection, table: str, advance: Callable[[int], None]
) -> None:
    columns = await tx.fetch(_COLUMNS, table)
    insert = Write(table, tuple(name for name, _ in columns))
    await tx.run_script(f"TRUNCATE {table}")  # Migrations put rows in some tables.
    for rows in _batches(source.execute(f"SELECT {', '.join(insert.columns)} FROM {table}")):
        await tx.write_rows({insert: rows})
        await tx.flush()
        advance(len(rows))
    await tx.run_script(f"ANALYZE {table}")
    # Not the largest key that is left: one that was deleted must not be given out again.
    used = source.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).get
    for name, is_serial in columns:
        if is_serial and used:
            await tx.fetch("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table, name, used)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum([len(value) for value in row if isinstance(value, str | bytes)])
        if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
