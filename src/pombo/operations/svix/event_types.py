"""The catalogue as Svix's API has it: types can be archived, and have a schema for each version."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from pombo.domain.ids import checked_id
from pombo.domain.refusal import not_found
from pombo.engine import Engine
from pombo.operations import catalogue
from pombo.store.access import audit
from pombo.store.svix import event_types
from pombo.store.svix.event_types import EventType


class _Examples(Struct):
    examples: list[Raw] = []


def examples_in(schema: str) -> list[Raw]:
    with suppress(msgspec.ValidationError):
        return msgspec.json.decode(schema, type=_Examples).examples
    return []


def schema_fields(versions: Mapping[str, Raw] | None) -> dict[str, Any]:
    """The fields that follow from the schemas. Pombo's schema and example are the latest one's."""
    text = catalogue.checked_json("schemas", Raw(msgspec.json.encode(versions)))
    if not versions:
        return {"versions": text, "schema": "null", "example": "null", "enforce": False}
    latest = bytes(versions[max(versions, key=lambda name: (len(name), name))]).decode()
    example = next(iter(examples_in(latest)), b"null")
    return {"versions": text, "schema": latest, "example": bytes(example).decode()}


def versions_of(entry: EventType) -> str:
    """As JSON. The schema of a type that was written through /v1 is its version 1."""
    return entry.versions or ("null" if entry.schema == "null" else f'{{"1":{entry.schema}}}')


async def find(engine: Engine, name: str) -> EventType | None:
    async with engine.store.read() as tx:
        return await event_types.get(tx, checked_id("event type", name))


async def get(engine: Engine, name: str) -> EventType:
    if entry := await find(engine, name):
        return entry
    raise not_found("event type")


async def list_event_types(
    engine: Engine, beyond: str | None, ascending: bool, limit: int, archived: bool | None
) -> list[EventType]:
    async with engine.store.read() as tx:
        return await event_types.page(tx, beyond, ascending, limit, archived)


async def write(
    engine: Engine,
    name: str,
    fields: dict[str, Any],
    check: Callable[[EventType | None], None] = lambda _: None,
) -> tuple[EventType, bool]:
    """Create a type or change these of its fields. Return it, and whether it is new.

    `check` is given the type as it stands, and may refuse.
    """
    catalogue.check_name(name)
    known = await find(engine, name)
    # A schema is compiled only if it is enforced, so only then does it have to be one that can be.
    checked = bool(known and known.enforce and fields.get("schema", "null") != "null")
    if checked:
        await engine.context.checker.check_new_schema(fields["schema"], None)
    async with engine.context.cache.changing() as tx:
        check(before := await event_types.get(tx, name))
        entry = replace(before or EventType(name, tx.now, tx.now), updated_at=tx.now, **fields)
        entry.enforce &= checked or "schema" not in fields
        await event_types.save(tx, entry)
        await catalogue.require_within_limit(tx)
        await audit.record(tx, "event_type.saved", None, name, enforce=entry.enforce)
    return entry, before is None
