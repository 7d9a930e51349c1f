"""The console's list of outbox rows that were set aside, with Retry and Discard."""

from starlette.responses import Response

from pombo.domain.refusal import Refusal
from pombo.operations import outbox_rejects
from pombo.portal.page import Pages
from pombo.portal.visit import Visit

pages = Pages()


@pages.add("GET POST", "/console/outbox")
async def list_rejects(visit: Visit) -> Response:
    """`discard` names the row to ask about; only `confirmed` discards one."""
    form, cursor, refusal = visit.form, visit.paging.cursor, None
    try:
        if "retry" in form:
            await outbox_rejects.retry(visit.engine, form["retry"])
            return visit.redirect("/outbox", cursor=cursor, done="retried")
        if "confirmed" in form:
            await outbox_rejects.dismiss_reject(visit.engine, form["confirmed"])
            return visit.redirect("/outbox", cursor=cursor, done="discarded")
    except Refusal as error:
        refusal = error
    page = await outbox_rejects.list_rejects(visit.engine, visit.paging)
    status = refusal.status if refusal else 200
    return visit.render("console/outbox", status, page=page, refusal=refusal)
