"""Routes for deliveries and their attempts."""

from pombo.api.operation import ACCOUNT, ENDPOINT, Call, Routes
from pombo.models import (
    Delivery,
    DeliveryDetail,
    ListedDelivery,
    Page,
    RecentAttempt,
    Recovered,
    Recovery,
)
from pombo.operations import history, resending
from pombo.operations.history import AttemptQuery, DeliveryQuery

routes = Routes("Deliveries")


@routes.add(
    "GET", ENDPOINT + "/deliveries", Page[ListedDelivery], query=DeliveryQuery, scope="read"
)
async def list_deliveries(call: Call[DeliveryQuery]) -> Page[ListedDelivery]:
    """List an endpoint's deliveries."""
    return await history.list_deliveries(call.engine, call.account, call.id, call.input)


@routes.add("GET", ACCOUNT + "/deliveries/{id}", DeliveryDetail, scope="read")
async def get_delivery(call: Call[None]) -> DeliveryDetail:
    """Get a delivery with its attempts, oldest first."""
    return await history.get_delivery(call.engine, call.account, call.id)


@routes.add(
    "POST", ACCOUNT + "/deliveries/{id}/resend", Delivery, statuses=(202,), refusals=(409, 429)
)
async def resend(call: Call[None]) -> Delivery:
    """Send a failed or delivered event again, as a new delivery."""
    return await resending.resend(call.engine, call.account, call.id)


@routes.add(
    "POST", ENDPOINT + "/recover", Recovered, body=Recovery, statuses=(202,), refusals=(409, 429)
)
async def recover(call: Call[Recovery]) -> Recovered:
    """Resend what an endpoint missed, oldest first. Call again while any is `remaining`."""
    return await resending.recover(call.engine, call.account, call.id, call.input)


@routes.add(
    "GET", "/v1/attempts", Page[RecentAttempt], query=AttemptQuery, refusals=(404,), scope="read"
)
async def list_attempts(call: Call[AttemptQuery]) -> Page[RecentAttempt]:
    """List the last minute's attempts, for following them live."""
    return await history.list_attempts(call.engine, call.input)
