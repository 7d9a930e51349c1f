"""The catalogue of event types. Examples and schemas are kept as the JSON text they came as."""

from collections.abc import Sequence

from msgspec import Raw

from pombo.models import EventType
from pombo.store.driver import Row, Transaction

_COLUMNS = "name, description, example, schema, enforce"
_LISTED = "FROM event_types WHERE NOT archived"  # Only Svix's API shows the archived ones.


def _event_type(row: Row) -> EventType:
    name, description, example, schema, enforce = row
    return EventType(name, description, Raw(example), Raw(schema), bool(enforce))


async def put(tx: Transaction, entry: EventType) -> None:
    await tx.fetch(
        f"""INSERT INTO event_types ({_COLUMNS}, created_at, updated_at)
        VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT (name)
        DO UPDATE SET description = $2, example = $3, schema = $4, enforce = $5, updated_at = $6,
        archived = FALSE, versions = NULL""",
        entry.name,
        entry.description,
        bytes(entry.example).decode(),
        bytes(entry.schema).decode(),
        entry.enforce,
        tx.now,
    )


async def count(tx: Transaction) -> int:
    return int((await tx.fetch("SELECT count(*) FROM event_types"))[0][0])


async def get(tx: Transaction, name: str) -> EventType | None:
    rows = await tx.fetch(f"SELECT {_COLUMNS} {_LISTED} AND name = $1", name)
    return _event_type(rows[0]) if rows else None


async def page(tx: Transaction, before: int, limit: int) -> Sequence[tuple[int, EventType]]:
    sql = f"SELECT key, {_COLUMNS} {_LISTED} AND key < $1 ORDER BY key DESC LIMIT $2"
    return [(row[0], _event_type(row[1:])) for row in await tx.fetch(sql, before, limit)]


async def summaries(tx: Transaction, feature_flags: str | None) -> Sequence[Row]:
    """A type that has feature flags is left out, unless one of them is given."""
    sql = f"SELECT name, description, example <> 'null', feature_flags {_LISTED} ORDER BY name"
    given = set((feature_flags or "").split(","))
    return [row[:3] for row in await tx.fetch(sql) if not row[3] or given & {*row[3].split(",")}]


async def enforced_schemas(tx: Transaction) -> dict[str, str]:
    rows = await tx.fetch(f"SELECT name, schema {_LISTED} AND enforce")
    return {row[0]: row[1] for row in rows}


async def delete(tx: Transaction, name: str) -> bool:
    return bool(await tx.fetch("DELETE FROM event_types WHERE name = $1 RETURNING key", name))
