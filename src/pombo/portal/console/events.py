"""Finding an event in any account, and the way down to its attempts."""

from starlette.responses import Response

from pombo import models
from pombo.domain.ids import event_id_in
from pombo.domain.refusal import Refusal
from pombo.operations import history, search
from pombo.operations.pages import portal_queries
from pombo.portal import searching
from pombo.portal.page import Pages
from pombo.portal.searching import FilterForm
from pombo.portal.visit import Visit

pages = Pages()


@pages.add("GET", "/console/events")
async def find_events(visit: Visit) -> Response:
    """An id is looked for in every account, whichever one is named."""
    text = (visit.query.get("id") or visit.query.get("q", "")).strip()
    account_id = visit.query.get("account", "").strip()
    form, status = FilterForm(visit), 200
    page: models.Page[models.FoundEvent] = models.Page([], None)
    if event_id := event_id_in(text):
        for event in (await search.find_events(visit.engine, search.FindQuery(q=event_id))).data:
            return await searching.story_page(visit, event.account, event.id)
        status = 404
    elif account_id:
        try:
            return await searching.search_page(visit, account_id)
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
            status = 404
    elif text and (query := form.read(search.FindQuery, "cursor", q=text, limit=25)):
        page = await search.find_events(visit.engine, query)
    context = {"form": form, "page": page, "text": text, "is_id": bool(event_id)}
    return visit.render("console/find_event", max(status, form.status), **context)


@pages.add("GET", "/console/events/export")
async def export_events(visit: Visit) -> Response:
    return await searching.export_page(visit, visit.query.get("account", ""))


@pages.add("GET", "/console/deliveries")
async def list_deliveries(visit: Visit) -> Response:
    where = visit.engine, visit.query.get("account", "")
    endpoint_id, form = visit.query.get("endpoint", ""), FilterForm(visit)
    _, origin = await portal_queries.locate(*where, None, "endpoint", endpoint_id)
    page: models.Page[models.ListedDelivery] = models.Page([], None)
    if query := form.read(history.DeliveryQuery, "state", "cursor", limit=visit.paging.limit):
        page = await history.list_deliveries(*where, endpoint_id, query)
    return visit.render("console/deliveries", form.status, form=form, page=page, origin=origin)
