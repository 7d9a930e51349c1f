"""The operator's pages for holds."""

from starlette.responses import Response

from pombo import models
from pombo.operations import holds
from pombo.operations.paging import Paging
from pombo.portal.page import Pages
from pombo.portal.visit import Visit, convert

_PAGE = 25

pages = Pages()


@pages.add("GET POST", "/console/hold")
async def show_hold(visit: Visit) -> Response:
    """The hold on the whole service or, with `account` in the query, that account's own."""
    account_id = visit.query.get("account")
    if visit.posted:
        if "lift" in visit.form:
            await holds.lift_hold(visit.engine, account_id)
        else:
            new = convert({"reason": visit.form.get("reason", "").strip() or None}, models.NewHold)
            await holds.place_hold(visit.engine, account_id, new)
        return visit.redirect("/hold", account=account_id)
    hold, page = await holds.get_hold(visit.engine, account_id), None
    if account_id is None:
        paging = Paging(_PAGE, visit.query.get("cursor"))
        page = await holds.list_held_accounts(visit.engine, paging)
    return visit.render("console/hold", hold=hold, page=page)
