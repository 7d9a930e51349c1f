"""Signing in and out."""

from starlette.responses import Response

from pombo.domain.refusal import Refusal
from pombo.operations import sessions
from pombo.portal.page import PORTAL, Pages
from pombo.portal.visit import SESSION_COOKIE, Visit

pages = Pages()


@pages.add("GET POST", "/portal/link/{token}", "nothing")
@pages.add("GET POST", "/console/link/{token}", "nothing")
async def follow_link(visit: Visit) -> Response:
    """Sign in with a link that works once.

    Mail scanners fetch links, so a GET leaves it unused and returns a form that submits itself.
    """
    link = visit.engine, visit.realm, visit.path["token"]
    if visit.posted:
        return _start_session(visit, await sessions.use_link(*link))
    visit.grant = await sessions.read_link(*link)
    return visit.render("link")


@pages.add("GET POST", "/console/sign-in", "nothing")
async def sign_in(visit: Visit) -> Response:
    if not visit.posted:
        return visit.render("console/sign_in")
    try:
        token = await sessions.sign_in(visit.engine, visit.form.get("key", ""))
    except Refusal as refusal:
        return visit.render("console/sign_in", refusal.status, wrong=True)
    return _start_session(visit, token)


@pages.add("POST", PORTAL + "/sign-out", "session")
@pages.add("POST", "/console/sign-out", "session")
async def sign_out(visit: Visit) -> Response:
    await sessions.sign_out(visit.engine, visit.realm, visit.token)
    response = visit.redirect()
    visit.set_cookie(response, SESSION_COOKIE, "")
    return response


def _start_session(visit: Visit, token: str) -> Response:
    visit.token = token
    response = visit.redirect()
    visit.set_cookie(response, SESSION_COOKIE, token)
    return response
