"""The route that lets a customer into the portal. Logging out takes no key: see the router."""

from typing import Annotated

from msgspec import Meta

from pombo import models
from pombo.api.operation import Call, Routes
from pombo.api.svix import applications
from pombo.api.svix.applications import NewApplication
from pombo.api.svix.reading import Body, Names
from pombo.api.svix.views import Json
from pombo.domain.refusal import invalid
from pombo.operations.access import sessions

_WEEK_S = 7 * 86_400  # Svix's longest expiry, and its default.
# Pombo's portal either only shows things, or allows all that these allow together.
_VIEWING = {"ViewBase"}
_EVERYTHING = {"ViewBase", "ManageEndpoint", "CreateAttempts"}

routes = Routes("Portal")


class _Access(Body):
    application: NewApplication | None = None
    expiry: Annotated[int, Meta(ge=1, le=_WEEK_S)] | None = None
    read_only: bool | None = None
    capabilities: list[str] | None = None
    feature_flags: Names | None = None

    def only_views(self) -> bool:
        granted = _EVERYTHING if self.capabilities is None else set(self.capabilities)
        if granted != _VIEWING and not granted >= _EVERYTHING:
            fix = "give ViewBase alone, or with at least ManageEndpoint and CreateAttempts."
            raise invalid("capabilities", f"Pombo's portal is either read-only or whole: {fix}")
        return bool(self.read_only) or granted == _VIEWING


@routes.add("POST", "/api/v1/auth/app-portal-access/{app}", Json, body=_Access)
@routes.add("POST", "/api/v1/auth/dashboard-access/{app}", Json, body=_Access)  # In older SDKs.
async def create_portal_access(call: Call[_Access]) -> Json:
    access = call.input
    new = models.NewPortalLink(
        read_only=access.only_views(), expires_in=f"{access.expiry or _WEEK_S}s"
    )
    account = await applications.get_or_create(call, access.application)
    link = await sessions.create_portal_link(
        call.engine, account.id, new, feature_flags=access.feature_flags or (), limits_session=True
    )
    return {"url": link.url, "token": link.url.rpartition("/")[2]}
