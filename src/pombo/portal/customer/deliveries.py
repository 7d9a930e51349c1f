"""An endpoint's history, one delivery, and resending it."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from pombo import models
from pombo.domain.refusal import Refusal
from pombo.operations import endpoints, history, portal_queries, resending
from pombo.portal.customer.forms import read_time
from pombo.portal.page import DELIVERY, Pages
from pombo.portal.visit import Visit, convert

_PAGE = 20

pages = Pages()


async def history_of_endpoint(visit: Visit) -> dict[str, Any]:
    """The deliveries and the test result that the query of an endpoint's page asks for."""
    given = {name: visit.query.get(name, "").strip() for name in ("state", "event_type", "cursor")}
    times = {name: read_time(visit.query, name) for name in ("since", "until")}
    page: models.Page[models.Delivery] = models.Page([], None)
    test = None
    # A malformed id or type is not an error here: the search just finds nothing.
    try:
        if event_id := visit.query.get("event", "").strip():
            event = await history.get_event(visit.engine, visit.account.id, event_id.lower())
            page.data = [each for each in reversed(event.deliveries) if _is_here(visit, each)]
        else:
            fields = {name: value for name, value in (given | times).items() if value}
            query = convert(fields | {"limit": _PAGE}, history.DeliveryQuery)
            page = await history.list_deliveries(*visit.endpoint, query)
    except Refusal as refusal:
        if refusal.code not in ("not_found", "invalid_request"):
            raise
    if "test" in visit.query:
        with suppress(Refusal):
            test = await history.get_delivery(visit.engine, visit.account.id, visit.query["test"])
    is_result = test and _is_here(visit, test) and test.trigger == "test"
    return {"history": page, "test": test if is_result else None, **times}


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
