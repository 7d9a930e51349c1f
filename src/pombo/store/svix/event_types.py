"""The catalogue's rows, with the columns that only Svix's API shows."""

from msgspec import Struct
from msgspec.structs import astuple

from pombo.store.columns import columns, insert
from pombo.store.driver import Transaction


class EventType(Struct):
    name: str
    created_at: int
    updated_at: int
    description: str = ""
    example: str = "null"  # JSON, like `schema` and `versions`.
    schema: str = "null"
    enforce: bool = False
    archived: bool = False  # Everywhere but in Svix's API, an archived type is as if deleted.
    deprecated: bool = False
    group_name: str | None = None
    # Joined by commas. The portal shows the type only to a session that has one of them.
    feature_flags: str | None = None
    versions: str | None = None  # A schema for each version. `schema` is the latest of them.


_FIELDS = EventType.__struct_fields__
_UPSERT = f"{insert('event_types', _FIELDS)} ON CONFLICT (name) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in _FIELDS[1:]
)


async def get(tx: Transaction, name: str) -> EventType | None:
    rows = await tx.fetch(f"SELECT {columns(EventType)} FROM event_types WHERE name = $1", name)
    return _event_type(EventType(*rows[0])) if rows else None


async def save(tx: Transaction, entry: EventType) -> None:
    await tx.fetch(_UPSERT, *astuple(entry))


async def page(
    tx: Transaction, beyond: str | None, ascending: bool, limit: int, archived: bool | None
) -> list[EventType]:
    """By name, from just beyond the one given."""
    compare = ">" if ascending or not beyond else "<"
    wanted = {None: "", True: "AND archived", False: "AND NOT archived"}[archived]
    sql = f"""SELECT {columns(EventType)} FROM event_types WHERE name {compare} $1 {wanted}
        ORDER BY name {"ASC" if ascending else "DESC"} LIMIT $2"""
    rows = await tx.fetch(sql, beyond or "", limit)
    return [_event_type(EventType(*row)) for row in rows]


def _event_type(entry: EventType) -> EventType:
    """SQLite gives booleans as numbers."""
    entry.enforce, entry.archived = bool(entry.enforce), bool(entry.archived)
    entry.deprecated = bool(entry.deprecated)
    return entry
