"""The route for the audit log."""

from pombo.api.operation import Call, Routes
from pombo.models import AuditEntry, Page
from pombo.operations.access import audit
from pombo.operations.access.audit import AuditQuery

routes = Routes("Audit log")


@routes.add("GET", "/v1/audit", Page[AuditEntry], query=AuditQuery, scope="read")
async def list_audit(call: Call[AuditQuery]) -> Page[AuditEntry]:
    """List changes, readings of secrets and exports, newest first."""
    return await audit.list_entries(call.engine, call.input)
