"""Routes for endpoints."""

from pombo.api.operation import ACCOUNT, ENDPOINT, Call, Routes
from pombo.models import (
    CreatedEndpoint,
    DeliveryDetail,
    Endpoint,
    EndpointChange,
    NewEndpoint,
    Page,
    Rotation,
    Secret,
)
from pombo.operations import endpoints, publishing
from pombo.operations.endpoints import AccountEndpointQuery, EndpointQuery

routes = Routes("Endpoints")


@routes.add(
    "POST",
    ACCOUNT + "/endpoints",
    CreatedEndpoint,
    body=NewEndpoint,
    statuses=(201,),
    refusals=(409,),
)
async def create_endpoint(call: Call[NewEndpoint]) -> CreatedEndpoint:
    """Add an endpoint. The answer has its secret."""
    return await endpoints.create_endpoint(call.engine, call.account, call.input)


@routes.add("GET", ACCOUNT + "/endpoints", Page[Endpoint], query=AccountEndpointQuery, scope="read")
async def list_endpoints(call: Call[AccountEndpointQuery]) -> Page[Endpoint]:
    """List an account's endpoints, or find one by its `external_id`."""
    query = call.input
    return await endpoints.list_endpoints(
        call.engine, call.account, query, call.is_admin, query.external_id
    )


@routes.add("GET", "/v1/endpoints", Page[Endpoint], query=EndpointQuery, scope="read")
async def list_all_endpoints(call: Call[EndpointQuery]) -> Page[Endpoint]:
    """List every account's endpoints, by state, by when they entered it, or by `external_id`."""
    return await endpoints.list_all_endpoints(call.engine, call.input, call.is_admin)


@routes.add("GET", ENDPOINT, Endpoint, scope="read")
async def get_endpoint(call: Call[None]) -> Endpoint:
    """Get an endpoint. Only an admin key sees more of its URL than the origin."""
    return await endpoints.get_endpoint(call.engine, call.account, call.id, call.is_admin)


@routes.add("PATCH", ENDPOINT, Endpoint, body=EndpointChange)
async def change_endpoint(call: Call[EndpointChange]) -> Endpoint:
    """Change an endpoint.

    A new URL, event types, channels or filter cancels the pending deliveries that no longer
    match, or all of them if the policy's `on_edit` is `cancel`.
    """
    return await endpoints.change_endpoint(call.engine, call.account, call.id, call.input)


@routes.add("DELETE", ENDPOINT, None)
async def remove_endpoint(call: Call[None]) -> None:
    """Remove an endpoint. Its deliveries stay readable."""
    await endpoints.remove_endpoint(call.engine, call.account, call.id)


@routes.add("POST", ENDPOINT + "/test", DeliveryDetail, refusals=(429,))
async def test_endpoint(call: Call[None]) -> DeliveryDetail:
    """Send one signed `webhook.test`, and wait for the result."""
    return await publishing.send_test(call.engine, call.account, call.id)


@routes.add("POST", ENDPOINT + "/activate", Endpoint, refusals=(409,))
async def activate_endpoint(call: Call[None]) -> Endpoint:
    """Activate an endpoint. Unless it is paused, it has to pass a test first."""
    return await endpoints.activate_endpoint(call.engine, call.account, call.id)


@routes.add("POST", ENDPOINT + "/pause", Endpoint, refusals=(409,))
async def pause_endpoint(call: Call[None]) -> Endpoint:
    """Pause an active endpoint. Its deliveries are held until their deadline."""
    return await endpoints.pause_endpoint(call.engine, call.account, call.id)


@routes.add("GET", ENDPOINT + "/secret", Secret)
async def get_secret(call: Call[None]) -> Secret:
    """Get an endpoint's secret. This is recorded in the endpoint's log."""
    return await endpoints.reveal_secret(call.engine, call.account, call.id)


@routes.add("POST", ENDPOINT + "/secret/rotate", Secret, body=Rotation)
async def rotate_secret(call: Call[Rotation]) -> Secret:
    """Replace an endpoint's secret. The old one also signs until `grace` has passed."""
    return await endpoints.rotate_secret(call.engine, call.account, call.id, call.input)
