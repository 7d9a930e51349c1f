"""The parts of a statement that follow from a record's fields."""

from collections.abc import Sequence

from msgspec import Struct


def columns(record: type[Struct], table: str = "") -> str:
    return ", ".join(f"{table}.{name}" if table else name for name in record.__struct_fields__)


def insert(table: str, names: Sequence[str]) -> str:
    values = ", ".join(f"${number}" for number in range(1, len(names) + 1))
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({values})"


def distinct(column: str, source: str, first: str, limit: str) -> str:
    """A query for an indexed column's different values, in order from `first` on.

    `source` is a table and a WHERE clause. Each step jumps to the next value in the index, whereas
    DISTINCT would read all of the rows.
    """
    lowest = f"SELECT {column} FROM {source} AND {column} {{}} ORDER BY {column} LIMIT 1"
    return f"""WITH RECURSIVE found (name) AS (
            SELECT ({lowest.format(f">= {first}")})
            UNION ALL
            SELECT ({lowest.format("> found.name")}) FROM found WHERE name IS NOT NULL
        ) SELECT name FROM found WHERE name IS NOT NULL LIMIT {limit}"""
