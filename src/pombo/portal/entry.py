"""Signing in and out."""

import re

from starlette.responses import RedirectResponse, Response

from pombo.domain.refusal import Refusal
from pombo.operations.access import sessions
from pombo.portal.page import PORTAL, Pages
from pombo.portal.visit import LOCALE_COOKIE, SESSION_COOKIE, Visit

# A path with no dots cannot lead out of the console, whose own path is put before it.
_PAGE_PATH = re.compile(r"/[\w/-]*(\?[!-~]*)?", re.ASCII)

pages = Pages()


@pages.add("GET POST", "/portal/link/{token}", "nothing")
@pages.add("GET POST", "/console/link/{token}", "nothing")
async def follow_link(visit: Visit) -> Response:
    """Sign in with a link that works once.

    Mail scanners fetch links, so a GET leaves it unused and returns a form that submits itself.
    """
    link = visit.engine, visit.realm, visit.path["token"]
    visit.grant = await sessions.read_link(*link)
    if visit.posted:
        return _start_session(visit, await sessions.use_link(*link))
    return visit.render("link")


@pages.add("GET POST", "/console/sign-in", "nothing")
async def sign_in(visit: Visit) -> Response:
    if not visit.posted:
        return visit.render("console/sign_in")
    try:
        token = await sessions.sign_in(visit.engine, visit.form.get("key", ""))
    except Refusal as refusal:
        return visit.render("console/sign_in", refusal.status, wrong=True)
    wanted = visit.query.get("next", "")
    return _start_session(visit, token, wanted if _PAGE_PATH.fullmatch(wanted) else "/")


@pages.add("POST", PORTAL + "/sign-out", "session")
@pages.add("POST", "/console/sign-out", "session")
async def sign_out(visit: Visit) -> Response:
    await sessions.sign_out(visit.engine, visit.realm, visit.token)
    if visit.realm == "console":
        response = visit.redirect("/sign-in", done="signed_out")
    else:
        response = RedirectResponse(f"{visit.root}/portal/signed-out?lang={visit.locale}", 303)
    visit.set_cookie(response, SESSION_COOKIE, "")
    return response


@pages.add("GET", "/portal/signed-out", "nothing")
async def say_signed_out(visit: Visit) -> Response:
    return visit.render("signed_out")


def _start_session(visit: Visit, token: str, path: str = "/") -> Response:
    visit.token = token
    response = visit.redirect(path)
    visit.set_cookie(response, SESSION_COOKIE, token)
    if visit.grant.locale:  # So that the page which says the session has ended is in it too.
        visit.set_cookie(response, LOCALE_COOKIE, visit.locale)
    return response
