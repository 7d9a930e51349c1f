"""The catalogue of event types. Examples and schemas are kept as the JSON text they came as."""

from collections.abc import Sequence

from msgspec import Raw

from pombo.models import EventType
from pombo.store.driver import Row, Transaction

_COLUMNS = "name, description, example, schema, enforce"


def _event_type(row: Row) -> EventType:
    name, description, example, schema, enforce = row
    return EventType(name, description, Raw(example), Raw(schema), bool(enforce))


async def put(tx: Transaction, entry: EventType) -> None:
    await tx.fetch(
        f"""INSERT INTO event_types ({_COLUMNS}) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (name)
        DO UPDATE SET description = $2, example = $3, schema = $4, enforce = $5""",
        entry.name,
        entry.description,
        bytes(entry.example).decode(),
        bytes(entry.schema).decode(),
        entry.enforce,
    )


async def count(tx: Transaction) -> int:
    return int((await tx.fetch("SELECT count(*) FROM event_types"))[0][0])


async def get(tx: Transaction, name: str) -> EventType | None:
    rows = await tx.fetch(f"SELECT {_COLUMNS} FROM event_types WHERE name = $1", name)
    return _event_type(rows[0]) if rows else None


async def page(tx: Transaction, before: int, limit: int) -> Sequence[tuple[int, EventType]]:
    sql = f"SELECT key, {_COLUMNS} FROM event_types WHERE key < $1 ORDER BY key DESC LIMIT $2"
    return [(row[0], _event_type(row[1:])) for row in await tx.fetch(sql, before, limit)]


async def summaries(tx: Transaction) -> Sequence[Row]:
    sql = "SELECT name, description, example <> 'null' FROM event_types ORDER BY name"
    return await tx.fetch(sql)


async def enforced_schemas(tx: Transaction) -> dict[str, str]:
    rows = await tx.fetch("SELECT name, schema FROM event_types WHERE enforce")
    return {row[0]: row[1] for row in rows}


async def delete(tx: Transaction, name: str) -> bool:
    return bool(await tx.fetch("DELETE FROM event_types WHERE name = $1 RETURNING key", name))
