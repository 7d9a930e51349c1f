"""Routes for event types."""

from typing import Any, Literal

from msgspec import UNSET, Raw, UnsetType

from pombo import models
from pombo.api.operation import Call, Reply, Routes
from pombo.api.svix import views
from pombo.api.svix.errors import SvixRefusal, unsupported
from pombo.api.svix.lists import Listing, Page
from pombo.api.svix.reading import Body, Names, Query, query_of
from pombo.api.svix.views import Json
from pombo.domain.refusal import not_found
from pombo.operations import catalogue
from pombo.operations.svix import event_types
from pombo.store.svix.event_types import EventType

_EVENT_TYPE = "/api/v1/event-type/{name:path}"

routes = Routes("Event types")


class _Patch(Body, kw_only=True):
    description: models.Description | UnsetType = UNSET
    archived: bool | UnsetType | None = UNSET
    deprecated: bool | UnsetType | None = UNSET
    schemas: dict[str, Raw] | UnsetType | None = UNSET
    group_name: models.Label | UnsetType | None = UNSET
    feature_flags: Names | UnsetType | None = UNSET
    feature_flag: models.TypeName | UnsetType | None = UNSET  # Older SDKs have only one.
    feature_flags_query: str | None = None
    description_translations: dict[str, str] | None = None

    def fields(self, whole: bool) -> dict[str, Any]:
        """What to store. With `whole`, the fields that were left out are cleared."""
        if self.feature_flags_query:
            raise unsupported("featureFlagsQuery", "queries over feature flags")
        if self.description_translations:
            raise unsupported("descriptionTranslations", "translated descriptions")
        fields: dict[str, Any] = {}
        if self.description is not UNSET:
            fields["description"] = self.description
        for name in ("archived", "deprecated"):
            if whole or getattr(self, name) is not UNSET:
                fields[name] = bool(getattr(self, name))
        if whole or self.group_name is not UNSET:
            fields["group_name"] = self.group_name or None
        if whole or (self.feature_flags, self.feature_flag) != (UNSET, UNSET):
            flags = self.feature_flags or [self.feature_flag or ""]
            fields["feature_flags"] = ",".join(flags) or None
        if whole or self.schemas is not UNSET:
            fields |= event_types.schema_fields(self.schemas or None)
        return fields


class _Whole(_Patch, kw_only=True):
    description: models.Description


class _New(_Whole, kw_only=True):
    name: models.TypeName


class _Listing(Listing):
    include_archived: bool = False
    archive_status: Literal["active", "archived", "all"] | None = None  # In newer SDKs.
    with_content: bool = False

    @property
    def archived(self) -> bool | None:
        """None if both kinds are wanted."""
        status = self.archive_status or ("all" if self.include_archived else "active")
        return None if status == "all" else status == "archived"


class _Deletion(Query):
    expunge: bool = False


def _require_absent(known: EventType | None) -> None:
    if known and not known.archived:
        raise SvixRefusal(409, "event_type_exists", "There is an event type of this name.")


def _require_present(known: EventType | None) -> None:
    if known is None:
        raise not_found("event type")


@routes.add("POST", "/api/v1/event-type", Json, body=_New, statuses=(201,))
async def create_event_type(call: Call[_New]) -> Json:
    fields = call.input.fields(whole=True)
    entry, _ = await event_types.write(call.engine, call.input.name, fields, _require_absent)
    return views.event_type(entry)


@routes.add("GET", "/api/v1/event-type", Page, scope="read")
async def list_event_types(call: Call[None]) -> Page:
    query = query_of(call, _Listing)
    found = await event_types.list_event_types(
        call.engine,
        query.beyond,
        query.reads_upwards("ascending"),
        query.limit + 1,
        query.archived,
    )
    shown = [views.event_type(each, query.with_content) for each in found[: query.limit]]
    return query.page_of(shown, [each["name"] for each in shown], len(found) <= query.limit)


@routes.add("GET", _EVENT_TYPE, Json, scope="read")
async def get_event_type(call: Call[None]) -> Json:
    return views.event_type(await event_types.get(call.engine, call.path["name"]))


@routes.add("PUT", _EVENT_TYPE, Json, body=_Whole)
async def put_event_type(call: Call[_Whole]) -> Reply:
    fields = call.input.fields(whole=True)
    entry, is_new = await event_types.write(call.engine, call.path["name"], fields)
    return Reply(201 if is_new else 200, views.event_type(entry))


@routes.add("PATCH", _EVENT_TYPE, Json, body=_Patch)
async def patch_event_type(call: Call[_Patch]) -> Json:
    fields = call.input.fields(whole=False)
    entry, _ = await event_types.write(call.engine, call.path["name"], fields, _require_present)
    return views.event_type(entry)


@routes.add("DELETE", _EVENT_TYPE, None)
async def delete_event_type(call: Call[None]) -> None:
    if query_of(call, _Deletion).expunge:
        await catalogue.delete_event_type(call.engine, call.path["name"])
    else:
        await event_types.write(
            call.engine, call.path["name"], {"archived": True}, _require_present
        )
