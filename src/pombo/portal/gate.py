"""The checks that run before every page, and the security headers that go out with it.

A request needs a session, a form needs that session's CSRF token, and an endpoint or a delivery
in the path must be one that the session may see.
"""

import asyncio
import hmac
from urllib.parse import quote

from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from pombo.domain.refusal import Refusal
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.operations.access import sessions
from pombo.operations.pages import portal_queries
from pombo.portal.page import Page
from pombo.portal.visit import LOCALE_COOKIE, Visit
from pombo.store import Unavailable
from pombo.store.access import audit

_MAX_FORM_BYTES = 512 * 1024
_MAX_OPEN_FORM_BYTES = 8 * 1024  # The limit for someone who has not signed in.
_MAX_FORM_FIELDS = 5000  # Enough for a checkbox for every event type.
_FORM_S = 30
_CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors "
)


def route(engine: Engine, page: Page) -> Route:
    realm: sessions.Realm = "console" if page.path.startswith("/console") else "portal"
    framers = engine.settings.portal.frame_ancestors if realm == "portal" else ()
    headers = {
        "content-security-policy": _CSP + (" ".join(framers) or "'none'"),
        "cache-control": "no-store",
        "referrer-policy": "same-origin",
        "x-content-type-options": "nosniff",
        "x-robots-tag": "noindex",
    }

    async def respond(request: Request) -> Response:
        visit = Visit(engine, request, realm, page.methods)
        try:
            await _admit(visit, page)
            response = await page.handler(visit)
        except Refusal as refusal:
            response = _refuse(visit, refusal)
        except Unavailable:
            response = _refuse(visit, unavailable("The database is away."))
        if visit.query.get("lang") == visit.locale and (visit.session or realm == "console"):
            visit.set_cookie(response, LOCALE_COOKIE, visit.locale)
        response.headers.update(headers)
        return response

    return Route(page.path, respond, methods=page.methods)


async def _admit(visit: Visit, page: Page) -> None:
    # Unlike the CSRF token, this check also protects the sign-in forms, which have no session yet.
    if visit.posted and visit.request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Refusal("forbidden", "The form came from another site.")
    audit.act_as(audit.Who(visit.realm))
    if page.needs == "nothing":
        visit.form = await _read_form(visit.request, _MAX_OPEN_FORM_BYTES)
        return

    if visit.realm == "portal" and visit.path["place"] != visit.place:
        raise Refusal("unauthorized", "This is another session's address.")
    visit.session = await sessions.read_session(visit.engine, visit.realm, visit.token)
    visit.grant = visit.session.grant
    audit.act_as(visit.grant.who)
    if page.needs == "write" and visit.grant.read_only:
        raise Refusal("forbidden", "This session is read-only.")
    if visit.posted:
        visit.form = await _read_form(visit.request, _MAX_FORM_BYTES)
        if not hmac.compare_digest(visit.form.get("csrf", "").encode(), visit.csrf.encode()):
            raise Refusal("forbidden", "The form came from another session.")
    for kind in visit.path.keys() & {"endpoint", "delivery"}:
        environment = visit.grant.environment
        await portal_queries.locate(
            visit.engine, visit.account.id, environment, kind, visit.path[kind]
        )


async def _read_form(request: Request, max_bytes: int) -> QueryParams:
    body = bytearray()
    try:
        async with asyncio.timeout(_FORM_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise Refusal("too_large", "The form is too large.")
    except (TimeoutError, ClientDisconnect):
        raise Refusal("invalid_request", "The form did not arrive whole.") from None
    if body.count(b"&") >= _MAX_FORM_FIELDS:
        raise Refusal("too_large", "The form is too large.")
    return QueryParams(bytes(body))


def _path_in_console(visit: Visit) -> str | None:
    """Where to return to after signing in, unless that is the overview."""
    path = quote(visit.request.scope["path"].removeprefix("/console"))
    return f"{path}?{visit.query}" if visit.query else None if path == "/" else path


def _refuse(visit: Visit, refusal: Refusal) -> Response:
    if refusal.code == "unauthorized" and visit.realm == "console":
        if "token" in visit.path:
            return visit.redirect("/sign-in", ended=1)
        return visit.redirect("/sign-in", next=None if visit.posted else _path_in_console(visit))
    response = visit.render("refused", refusal.status, refusal=refusal)
    if refusal.retry_after_s:
        response.headers["retry-after"] = str(refusal.retry_after_s)
    return response
