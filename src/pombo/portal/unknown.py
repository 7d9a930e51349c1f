"""What a browser gets for an address under /portal or /console that no page has."""

from contextlib import suppress
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response

from pombo.domain.refusal import Refusal, not_found
from pombo.operations.access import sessions
from pombo.portal.page import Pages
from pombo.portal.visit import Visit

pages = Pages()


@pages.add("GET POST", "/portal/{rest:path}", "nothing")
@pages.add("GET POST", "/portal", "nothing")
@pages.add("GET POST", "/console/{rest:path}", "nothing")
@pages.add("GET POST", "/console", "nothing")
async def mend_or_refuse(visit: Visit) -> Response:
    """Mends a missing or extra final slash.

    Starlette would do that too, but with an address that is wrong behind a proxy.
    """
    path, query = visit.root + quote(visit.request.scope["path"]), visit.query
    mended = visit.url() if path == visit.home else path.rstrip("/")
    if mended != path and not visit.posted:
        return RedirectResponse(f"{mended}?{query}" if query else mended, 303)
    with suppress(Refusal):  # With a session, the page can show the way back.
        visit.session = await sessions.read_session(visit.engine, visit.realm, visit.token)
        visit.grant = visit.session.grant
    raise not_found("page")
