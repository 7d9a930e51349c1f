"""Routes that make portal links and end portal sessions."""

from pombo.api.operation import ACCOUNT, Call, Routes
from pombo.models import NewPortalLink, PortalLink
from pombo.operations.access import sessions

routes = Routes("Portal")


@routes.add("POST", ACCOUNT + "/portal-links", PortalLink, body=NewPortalLink, statuses=(201,))
async def create_portal_link(call: Call[NewPortalLink]) -> PortalLink:
    """Make a link that opens the account's portal once, within `expires_in`."""
    return await sessions.create_portal_link(call.engine, call.account, call.input)


@routes.add("DELETE", ACCOUNT + "/portal-sessions", None)
async def revoke_portal_sessions(call: Call[None]) -> None:
    """End all of the account's portal links and sessions."""
    await sessions.revoke_sessions(call.engine, call.account)
