"""The operator's pages."""

from starlette.responses import Response

from pombo.domain.refusal import Refusal
from pombo.domain.times import MINUTE
from pombo.operations import (
    console_queries,
    history,
    outbox_rejects,
)
from pombo.operations.paging import Paging
from pombo.portal.page import Pages
from pombo.portal.visit import Visit

# For each period of the charts: the time that one bar covers, and the number of bars.
_PERIODS = {"hour": (MINUTE, 60), "day": (30 * MINUTE, 48)}
_PAGE = 25

pages = Pages()


@pages.add("GET", "/console/")
async def show_overview(visit: Visit) -> Response:
    period = "day" if visit.query.get("period") == "day" else "hour"
    found = await console_queries.get_overview(visit.engine, *_PERIODS[period])
    rejects = await outbox_rejects.list_rejects(visit.engine, Paging(1))
    return visit.render("console/overview", overview=found, period=period, rejects=rejects.data)


@pages.add("GET", "/console/events")
async def find_event(visit: Visit) -> Response:
    account_id = event = None
    failures = []
    if event_id := visit.query.get("id", "").strip().lower():
        try:
            account_id = await console_queries.account_of_event(visit.engine, event_id)
            event = await history.get_event(visit.engine, account_id, event_id)
            failing = [d for d in event.deliveries if d.attempt_count and d.state != "delivered"]
            for delivery in failing[:_PAGE]:
                failures.append(await history.get_delivery(visit.engine, account_id, delivery.id))
        except Refusal:
            return visit.render("console/event", 404, event=None)
    return visit.render("console/event", account_id=account_id, event=event, failures=failures)
