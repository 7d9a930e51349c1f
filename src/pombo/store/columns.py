"""The parts of a statement that follow from a record's fields."""

from collections.abc import Sequence

from msgspec import Struct


def columns(record: type[Struct], table: str = "") -> str:
    return ", ".join(f"{table}.{name}" if table else name for name in record.__struct_fields__)


def insert(table: str, names: Sequence[str]) -> str:
    values = ", ".join(f"${number}" for number in range(1, len(names) + 1))
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({values})"
