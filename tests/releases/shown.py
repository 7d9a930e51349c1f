"""What a database shows: through the API, and row by row."""

import json

_COLUMNS = """SELECT table_name::text, column_name::text FROM information_schema.columns
    WHERE table_schema = 'pombo'"""
_SQLITE_COLUMNS = """SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
    WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"""


async def answer(world, path):
    """The answer to a GET, with no turn after it, so that pending work stays as it is."""
    world.api._transport.app = world.app
    try:
        return (await world.api.get(path)).raise_for_status().json()
    finally:
        world.api._transport.app = world.asgi


async def columns(world):
    """The names of each table's columns."""
    tables = {}
    for table, column in await world.sql(_COLUMNS if world.settings.database else _SQLITE_COLUMNS):
        tables.setdefault(table, []).append(column)
    return tables


async def rows(world, table, names):
    """Each row as one text, in order."""
    found = await world.sql(f"SELECT {', '.join(names)} FROM {table}")
    return sorted(json.dumps(row, default=_as_text) for row in found)


def _as_text(value):
    return value.hex() if isinstance(value, bytes) else str(value)
