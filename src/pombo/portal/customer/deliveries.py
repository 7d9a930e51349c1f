"""An endpoint's history, one delivery, and resending it."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from pombo import models
from pombo.domain.ids import event_id_in
from pombo.domain.refusal import Refusal
from pombo.operations import endpoints, history, resending
from pombo.operations.pages import portal_queries
from pombo.portal.page import DELIVERY, Pages
from pombo.portal.searching import FilterForm
from pombo.portal.visit import Visit

_PAGE = 20

pages = Pages()


async def history_of_endpoint(visit: Visit) -> dict[str, Any]:
    """The deliveries and the test result that the query of an endpoint's page asks for."""
    form, test = FilterForm(visit), None
    page: models.Page[models.ListedDelivery] = models.Page([], None)
    if query := form.read(history.DeliveryQuery, "state", "event_type", "cursor", limit=_PAGE):
        try:
            page = await _find(visit, query)
        except Refusal as refusal:
            # An id that names no event, or a damaged cursor, just finds nothing.
            if refusal.code not in ("not_found", "invalid_request"):
                raise
    if "test" in visit.query:
        with suppress(Refusal):
            test = await history.get_delivery(visit.engine, visit.account.id, visit.query["test"])
    is_result = test and _is_here(visit, test) and test.trigger == "test"
    return {"history": page, "test": test if is_result else None, "filters": form}


async def _find(visit: Visit, query: history.DeliveryQuery) -> models.Page[models.ListedDelivery]:
    if not (text := visit.query.get("event", "").strip()):
        return await history.list_deliveries(*visit.endpoint, query)
    event_id = event_id_in(text) or ""
    found = await history.list_deliveries_of_event(*visit.endpoint, event_id, query)
    return models.Page(found, None)


def _is_here(visit: Visit, delivery: models.Delivery) -> bool:
    return delivery.endpoint_id == visit.path["endpoint"]


@pages.add("GET", DELIVERY, "session")
async def show_delivery(visit: Visit) -> Response:
    return await _delivery_page(visit)


@pages.add("POST", DELIVERY + "/resend")
async def resend(visit: Visit) -> Response:
    try:
        new = await resending.resend(visit.engine, visit.account.id, visit.path["delivery"])
    except Refusal as refusal:
        return await _delivery_page(visit, refusal)
    return visit.redirect(f"/deliveries/{new.id}", done="resent")


async def _delivery_page(visit: Visit, refusal: Refusal | None = None) -> Response:
    account = visit.engine, visit.account.id
    delivery = await history.get_delivery(*account, visit.path["delivery"])
    _, origin = await portal_queries.locate(*account, None, "endpoint", delivery.endpoint_id)
    endpoint = None
    with suppress(Refusal):  # It has been removed.
        whole_url = not visit.grant.read_only
        endpoint = await endpoints.get_endpoint(*account, delivery.endpoint_id, whole_url)
    return visit.render(
        "customer/delivery",
        refusal.status if refusal else 200,
        delivery=delivery,
        event=await history.get_event(*account, delivery.event_id),
        endpoint=endpoint,
        origin=origin,
        obstacle=await resending.why_not_resend(*account, delivery.id),
        refusal=refusal,
    )
