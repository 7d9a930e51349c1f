"""The operator's pages."""

from urllib.parse import urlsplit

from starlette.responses import RedirectResponse, Response

from pombo import models
from pombo.domain.refusal import Refusal
from pombo.domain.times import MINUTE
from pombo.operations import (
    accounts,
    console_queries,
    history,
    outbox_rejects,
    portal_queries,
    sessions,
)
from pombo.operations.paging import Paging
from pombo.portal.page import Pages
from pombo.portal.visit import Visit, convert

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


@pages.add("GET", "/console/accounts")
async def search_accounts(visit: Visit) -> Response:
    text = visit.query.get("q", "").strip()
    page = await console_queries.search_accounts(visit.engine, text, _paging(visit))
    return visit.render("console/accounts", page=page)


@pages.add("GET POST", "/console/accounts/new")
async def add_account(visit: Visit) -> Response:
    if not visit.posted:
        return visit.render("console/new_account", refusal=None, taken=False)
    account_id = visit.form.get("id", "").strip()
    try:
        # An id that is taken is refused, so that a slip cannot change another account.
        change = _account_change(visit)
        if not await _exists(visit, account_id):
            await accounts.put_account(visit.engine, account_id, change)
            return visit.redirect("/account", id=account_id, done="saved")
    except Refusal as refusal:
        return visit.render("console/new_account", refusal.status, refusal=refusal, taken=False)
    return visit.render("console/new_account", 409, refusal=None, taken=True)


# The id goes in the query: an account may be called `..`, which a browser removes from a path.
@pages.add("GET POST", "/console/account")
async def show_account(visit: Visit) -> Response:
    account = await accounts.get_account(visit.engine, visit.query.get("id", ""))
    if visit.posted:
        await accounts.put_account(visit.engine, account.id, _account_change(visit))
        return visit.redirect("/account", id=account.id, done="saved")
    return visit.render(
        "console/account",
        account=account,
        policy=accounts.get_policy(visit.engine, account.policy),
        activities=await portal_queries.list_activity(
            visit.engine, account.id, None, whole_url=False
        ),
    )


@pages.add("POST", "/console/portal")
async def open_portal(visit: Visit) -> Response:
    new = models.NewPortalLink(visit.locale, read_only="read_only" in visit.form)
    link = await sessions.create_portal_link(visit.engine, visit.form.get("id", ""), new)
    return RedirectResponse(urlsplit(link.url).path, 303)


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


@pages.add("GET POST", "/console/outbox")
async def list_rejects(visit: Visit) -> Response:
    if visit.posted:
        await outbox_rejects.dismiss_reject(visit.engine, visit.form.get("id", ""))
        return visit.redirect("/outbox", done="discarded")
    page = await outbox_rejects.list_rejects(visit.engine, _paging(visit))
    return visit.render("console/outbox", page=page)


def _paging(visit: Visit) -> Paging:
    return Paging(_PAGE, visit.query.get("cursor"))


def _account_change(visit: Visit) -> models.AccountChange:
    name = visit.form.get("name", "").strip() or None
    return convert({"name": name, "policy": visit.form.get("policy")}, models.AccountChange)


async def _exists(visit: Visit, account_id: str) -> bool:
    try:
        await accounts.get_account(visit.engine, account_id)
    except Refusal:
        return False
    return True
