"""The audit log's pages: all of it in the console, and an account's own in the portal."""

from typing import Any

from starlette.responses import Response

from pombo.domain.refusal import Refusal
from pombo.operations.access import audit
from pombo.operations.access.audit import AuditQuery
from pombo.portal.page import PORTAL, Pages
from pombo.portal.visit import Visit, convert, read_time

_PAGE = 25

pages = Pages()


@pages.add("GET", "/console/audit")
async def show_audit_log(visit: Visit) -> Response:
    try:
        query = _query(visit, "account", "action", "via", "key", "actor", "target")
        page = await audit.list_entries(visit.engine, query)
    except Refusal as refusal:
        return visit.render("console/audit", 422, page=None, query=AuditQuery(), refusal=refusal)
    return visit.render("console/audit", page=page, query=query, refusal=None)


@pages.add("GET", PORTAL + "/activity", "session")
async def show_activity(visit: Visit) -> Response:
    query = _query(visit, "action", "target")
    query.environment = visit.grant.environment
    page = await audit.list_own_entries(visit.engine, visit.account.id, query)
    return visit.render("customer/activity", page=page, query=query)


def _query(visit: Visit, *filters: str) -> AuditQuery:
    fields: dict[str, Any] = {"limit": _PAGE}
    fields |= {name: visit.query.get(name, "").strip() or None for name in (*filters, "cursor")}
    fields |= {name: read_time(visit.query, name) for name in ("since", "until")}
    return convert(fields, AuditQuery)
