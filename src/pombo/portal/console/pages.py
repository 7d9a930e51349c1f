"""The console's overview, and its ranking of who is losing events."""

from starlette.responses import Response

from pombo import models
from pombo.operations import outbox_rejects, trouble
from pombo.operations.pages import console_queries
from pombo.operations.paging import Paging
from pombo.operations.trouble import TroubleQuery
from pombo.portal.page import Pages
from pombo.portal.visit import Visit, convert

_ROWS_IN_OVERVIEW = 10

pages = Pages()


@pages.add("GET", "/console/")
async def show_overview(visit: Visit) -> Response:
    period: models.Period = "day" if visit.query.get("period") == "day" else "hour"
    query = TroubleQuery(limit=_ROWS_IN_OVERVIEW, period=period)
    accounts, endpoints = await trouble.rankings(visit.engine, query, ["account", "endpoint"])
    return visit.render(
        "console/overview",
        overview=await console_queries.get_overview(visit.engine, *trouble.PERIODS[period]),
        period=period,
        rejects=(await outbox_rejects.list_rejects(visit.engine, Paging(1))).data,
        accounts=accounts,
        endpoints=endpoints,
    )


@pages.add("GET", "/console/trouble")
async def list_trouble(visit: Visit) -> Response:
    names = "period", "by", "account", "reason", "cursor"
    given = {name: visit.query[name] for name in names if visit.query.get(name)}
    query = convert(given | {"limit": visit.paging.limit}, TroubleQuery)
    page = await trouble.list_trouble(visit.engine, query)
    return visit.render("console/trouble", query=query, page=page)
