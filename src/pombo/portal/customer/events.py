"""The account's events across all of its endpoints."""

from starlette.responses import Response

from pombo.portal import searching
from pombo.portal.page import PORTAL, Pages
from pombo.portal.visit import Visit

pages = Pages()


@pages.add("GET", PORTAL + "/events", "session")
async def search_events(visit: Visit) -> Response:
    return await searching.search_page(visit, visit.account.id)


@pages.add("GET", PORTAL + "/events/export", "session")
async def export_events(visit: Visit) -> Response:
    return await searching.export_page(visit, visit.account.id)


@pages.add("GET", PORTAL + "/events/{event}", "session")
async def show_event(visit: Visit) -> Response:
    return await searching.story_page(visit, visit.account.id, visit.path["event"])
