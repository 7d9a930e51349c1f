"""Routes for API keys."""

from pombo.api.operation import Call, Routes
from pombo.models import CreatedKey, Key, NewKey, Page
from pombo.operations.access import keys
from pombo.operations.paging import Paging

routes = Routes("Keys")


@routes.add("POST", "/v1/keys", CreatedKey, body=NewKey, statuses=(201,), refusals=(409,))
async def create_key(call: Call[NewKey]) -> CreatedKey:
    """Make an API key. This answer is the only time that it is shown."""
    return await keys.create_key(call.engine, call.input)


@routes.add("GET", "/v1/keys", Page[Key], query=Paging)
async def list_keys(call: Call[Paging]) -> Page[Key]:
    """List the API keys. The admin key from the settings is not among them."""
    return await keys.list_keys(call.engine, call.input)


@routes.add("DELETE", "/v1/keys/{id}", None)
async def revoke_key(call: Call[None]) -> None:
    """Revoke an API key."""
    await keys.revoke_key(call.engine, call.id)
