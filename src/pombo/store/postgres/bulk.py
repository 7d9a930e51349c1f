"""Many rows of one table in one statement, which takes an array for each column."""

from functools import cache

from pombo.store.driver import Write


@cache
def statement(write: Write) -> str:
    table, names = write.table, write.columns + write.keys
    # No array is ever NULL. The COALESCE only tells the server that its type is the column's.
    given = "SELECT " + ", ".join(
        f"unnest(coalesce(${number}, ARRAY[(NULL::{table}).{name}])) AS {name}"
        for number, name in enumerate(names, 1)
    )
    if not write.keys:
        return f"INSERT INTO {table} ({', '.join(names)}) {given}"
    changes = ", ".join(f"{name} = given.{name}" for name in write.columns)
    match = " AND ".join(f"{name} = given.{name}" for name in write.keys)
    # Not a join, which is planned as a scan while the table is small. The row cannot move
    # meanwhile, because its account is locked.
    row = f"{table}.ctid = (SELECT ctid FROM {table} WHERE {match})"
    return f"UPDATE {table} SET {changes} FROM ({given}) given WHERE {row}"
