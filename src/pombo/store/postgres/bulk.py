"""All of a turn's rows as one PostgreSQL statement, which takes an array for each column.

With one round trip, the server does the whole write while the event loop serves requests.
"""

from collections.abc import Iterable, Mapping
from itertools import count

from pombo.store.driver import Write

COLUMN_TYPES = """SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
    WHERE attrelid = CAST($1::text AS regclass) AND attnum > 0"""


def statement(writes: Iterable[Write], types: Mapping[str, Mapping[str, str]]) -> str:
    """`types` gives each table's columns' types."""
    numbers, parts = count(1), []
    for write in writes:
        table, names = write.table, write.columns + write.keys
        arrays = ", ".join(f"${next(numbers)}::{types[table][name]}[]" for name in names)
        given = f"unnest({arrays}) given ({', '.join(names)})"
        if write.keys:
            changes = ", ".join(f"{name} = given.{name}" for name in write.columns)
            match = " AND ".join(f"{name} = given.{name}" for name in write.keys)
            # Not a join, which is planned as a scan while the table is small. The row cannot
            # move meanwhile, because its account is locked.
            row = f"{table}.ctid = (SELECT ctid FROM {table} WHERE {match})"
            parts.append(f"UPDATE {table} SET {changes} FROM {given} WHERE {row}")
        else:
            parts.append(f"INSERT INTO {table} ({', '.join(names)}) SELECT * FROM {given}")
    return f"WITH {', '.join(f'part_{n} AS ({part})' for n, part in enumerate(parts))} SELECT"
