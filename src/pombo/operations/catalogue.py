"""Operations on the catalogue of event types."""

from msgspec import Raw, Struct
from msgspec.structs import asdict

from pombo import models
from pombo.domain import envelopes
from pombo.domain.ids import checked_id, is_id
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.domain.words import Words
from pombo.engine import Engine
from pombo.operations.paging import Paging
from pombo.store import Transaction, catalogue
from pombo.store.access import audit
from pombo.store.access.sessions import Grant

MAX_EVENT_TYPES = 2000
_MAX_JSON_BYTES = 100 * 1024


class Summary(Struct):
    name: str
    description: str
    has_example: bool


async def put_event_type(
    engine: Engine, name: str, change: models.EventTypeChange
) -> models.EventType:
    """Add a type, or replace all of it."""
    check_name(name)
    example = checked_json("example", change.example)
    schema_text = checked_json("schema", change.schema)
    if schema_text:
        await engine.context.checker.check_new_schema(schema_text, example)
    elif change.enforce:
        raise invalid("enforce", "it needs a `schema`.")

    entry = models.EventType(name, **asdict(change))
    async with engine.context.cache.changing() as tx:
        if await catalogue.get(tx, name) != entry:
            await audit.record(tx, "event_type.saved", None, name, enforce=entry.enforce)
        await catalogue.put(tx, entry)
        await require_within_limit(tx)
    return entry


def check_name(name: str) -> None:
    if not is_id("event type", name):
        raise invalid("name", f"an event type is 1 to {models.MAX_NAME} letters, digits and ._-:/.")


async def require_within_limit(tx: Transaction) -> None:
    if await catalogue.count(tx) > MAX_EVENT_TYPES:
        detail = f"The catalogue holds {MAX_EVENT_TYPES:,} types at most. Delete one."
        raise Refusal("event_type_limit", detail)


def checked_json(field: str, value: Raw) -> str | None:
    if len(value) > _MAX_JSON_BYTES:
        raise Refusal("too_large", f"`{field}`: it can be 100 KiB at most.")
    envelopes.check_data(text := bytes(value), field)
    return None if text == b"null" else text.decode()


async def list_event_types(engine: Engine, paging: Paging) -> models.Page[models.EventType]:
    async with engine.store.read() as tx:
        rows = await catalogue.page(tx, paging.before(), paging.limit + 1)
    return paging.page(rows, lambda row: row[:1], lambda row: row[1])


async def list_summaries(engine: Engine, grant: Grant) -> list[Summary]:
    """The types that a session may see, by name, without their examples and schemas."""
    async with engine.store.read() as tx:
        return [Summary(*row) for row in await catalogue.summaries(tx, grant.feature_flags)]


async def search_event_types(
    engine: Engine, grant: Grant, text: str, after: str | None, limit: int
) -> models.Page[models.EventType]:
    """The types whose name or description holds each word, by name. A cursor is a name."""

    def order(name: str) -> tuple[str, str]:
        return name.lower(), name

    words, start = Words(text), order(after or "")
    async with engine.store.read() as tx:
        rows = await catalogue.summaries(tx, grant.feature_flags)
        found = (name for name, description, _ in rows if words.are_in(name, description))
        names = sorted((name for name in found if order(name) > start), key=order)
        entries = [await catalogue.get(tx, name) for name in names[:limit]]
    return models.Page(list(filter(None, entries)), names[limit - 1] if names[limit:] else None)


async def get_event_type(engine: Engine, name: str) -> models.EventType:
    async with engine.store.read() as tx:
        entry = await catalogue.get(tx, checked_id("event type", name))
    if entry is None:
        raise not_found("event type")
    return entry


async def delete_event_type(engine: Engine, name: str) -> None:
    async with engine.context.cache.changing() as tx:
        if not await catalogue.delete(tx, checked_id("event type", name)):
            raise not_found("event type")
        await audit.record(tx, "event_type.deleted", None, name)
