"""Calls on what belongs to the whole service: policies, keys, event types and the outbox."""

from typing import Any

import msgspec

from pombo.client.encoding import as_json, encode
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, escape, json_of, route
from pombo.models import (
    CreatedKey,
    Event,
    EventType,
    EventTypeChange,
    ImportResults,
    Key,
    NewKey,
    OutboxReject,
    Page,
    Policy,
    Scope,
    SvixApplication,
    SvixEventType,
    SvixImport,
)


def _type_route(name: str) -> str:
    # Unlike an id, the name of an event type may hold a slash.
    return f"{route('event-types')}/{escape(name)}"


class ServiceCalls:
    @call
    def get_policy(self, name: str) -> Request[Policy]:
        return Request("GET", route("policies", name), json_of(Policy))

    @listing
    def list_policies(self, *, limit: int | None = None) -> Pages[Policy]:
        return Pages(route("policies"), Page[Policy], limit)

    @call
    def create_key(self, name: str, scope: Scope) -> Request[CreatedKey]:
        """Make an API key. This answer is the only time its `key` is shown."""
        return Request("POST", route("keys"), json_of(CreatedKey), encode(NewKey(name, scope)))

    @listing
    def list_keys(self, *, limit: int | None = None) -> Pages[Key]:
        return Pages(route("keys"), Page[Key], limit)

    @call
    def revoke_key(self, key_id: str) -> Request[None]:
        return delete(route("keys", key_id))

    @call
    def put_event_type(
        self,
        name: str,
        *,
        description: str = "",
        example: Any = None,
        schema: Any = None,
        enforce: bool = False,
    ) -> Request[EventType]:
        """Add a type to the catalogue, or replace it. With `enforce`, data must fit `schema`."""
        change = EventTypeChange(description, as_json(example), as_json(schema), enforce)
        return Request("PUT", _type_route(name), json_of(EventType), msgspec.json.encode(change))

    @call
    def get_event_type(self, name: str) -> Request[EventType]:
        return Request("GET", _type_route(name), json_of(EventType))

    @listing
    def list_event_types(self, *, limit: int | None = None) -> Pages[EventType]:
        return Pages(route("event-types"), Page[EventType], limit)

    @call
    def delete_event_type(self, name: str) -> Request[None]:
        return delete(_type_route(name))

    @listing
    def list_outbox_rejects(self, *, limit: int | None = None) -> Pages[OutboxReject]:
        return Pages(route("outbox", "rejects"), Page[OutboxReject], limit)

    @call
    def retry_outbox_reject(self, reject_id: int) -> Request[Event]:
        """Publish a row that was set aside. If it is refused again, it stays."""
        return Request("POST", route("outbox", "rejects", str(reject_id), "retry"), json_of(Event))

    @call
    def delete_outbox_reject(self, reject_id: int) -> Request[None]:
        return delete(route("outbox", "rejects", str(reject_id)))

    @call
    def import_from_svix(
        self, item: SvixApplication | SvixEventType, *, restore: bool = False, dry_run: bool = False
    ) -> Request[ImportResults]:
        """Bring in one item as it was read from Svix. `pombo import svix` does it for them all."""
        given = SvixImport(restore=restore, dry_run=dry_run)
        if isinstance(item, SvixApplication):
            given.application = item
        else:
            given.event_type = item
        body, path = msgspec.json.encode(given), route("imports", "svix")
        return Request("POST", path, json_of(ImportResults), body, idempotent=True)
