"""Routes that search and export events, and that say who is losing them."""

from starlette.responses import StreamingResponse

from pombo import models
from pombo.api.operation import ACCOUNT, Call, Routes
from pombo.operations import search, trouble
from pombo.operations.search import EventQuery, ExportQuery, FindQuery, Viewer
from pombo.operations.search.export import MEDIA_TYPES
from pombo.operations.trouble import TroubleQuery

routes = Routes("Search")


@routes.add("GET", ACCOUNT + "/events", models.EventPage, query=EventQuery, scope="read")
async def list_events(call: Call[EventQuery]) -> models.EventPage:
    """List or search an account's events. Go on until `next_cursor` is null."""
    return await search.search_events(call.engine, call.account, call.input)


@routes.add("GET", "/v1/events", models.Page[models.FoundEvent], query=FindQuery, scope="read")
async def find_events(call: Call[FindQuery]) -> models.Page[models.FoundEvent]:
    """Find an event id, a delivery id or a tag in all accounts."""
    return await search.find_events(call.engine, call.input)


@routes.add("GET", ACCOUNT + "/events/{id}/story", models.EventStory, scope="read")
async def get_event_story(call: Call[None]) -> models.EventStory:
    """Get what became of an event at each endpoint, or why an endpoint did not get it."""
    viewer = Viewer(whole_url=call.is_admin)
    return await search.get_story(call.engine, call.account, call.id, viewer)


@routes.add(
    "GET",
    ACCOUNT + "/export",
    None,
    query=ExportQuery,
    statuses=(200,),
    streams=tuple(MEDIA_TYPES.values()),
    scope="read",
)
async def export_events(call: Call[ExportQuery]) -> StreamingResponse:
    """Export an account's events with their deliveries, as JSON Lines or CSV, newest first."""
    viewer = Viewer(whole_url=call.is_admin)
    export = await search.export_events(call.engine, call.account, call.input, viewer)
    return StreamingResponse(export.chunks, headers=export.headers)


@routes.add(
    "GET",
    "/v1/trouble",
    models.Page[models.Trouble],
    query=TroubleQuery,
    refusals=(404,),
    scope="read",
)
async def list_trouble(call: Call[TroubleQuery]) -> models.Page[models.Trouble]:
    """Rank endpoints or accounts by their lost and stuck deliveries, the worst first."""
    return await trouble.list_trouble(call.engine, call.input)
