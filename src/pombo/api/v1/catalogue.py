"""Routes for the catalogue of event types."""

from pombo.api.operation import Call, Routes
from pombo.models import EventType, EventTypeChange, Page
from pombo.operations import catalogue
from pombo.operations.paging import Paging

_EVENT_TYPE = "/v1/event-types/{name:path}"

routes = Routes("Event types")


@routes.add("PUT", _EVENT_TYPE, EventType, body=EventTypeChange, refusals=(409,))
async def put_event_type(call: Call[EventTypeChange]) -> EventType:
    """Add a type to the catalogue, or replace all of it."""
    return await catalogue.put_event_type(call.engine, call.path["name"], call.input)


@routes.add("GET", "/v1/event-types", Page[EventType], query=Paging, scope="read")
async def list_event_types(call: Call[Paging]) -> Page[EventType]:
    """List the catalogue."""
    return await catalogue.list_event_types(call.engine, call.input)


@routes.add("GET", _EVENT_TYPE, EventType, scope="read")
async def get_event_type(call: Call[None]) -> EventType:
    """Get a type with its example and schema."""
    return await catalogue.get_event_type(call.engine, call.path["name"])


@routes.add("DELETE", _EVENT_TYPE, None)
async def delete_event_type(call: Call[None]) -> None:
    """Take a type out of the catalogue. It can still be published."""
    await catalogue.delete_event_type(call.engine, call.path["name"])
