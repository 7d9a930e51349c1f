"""Routes for holds."""

from pombo.api.operation import ACCOUNT, Call, Routes
from pombo.models import Hold, NewHold, Page
from pombo.operations import holds
from pombo.operations.paging import Paging

routes = Routes("Holds")


@routes.add("PUT", "/v1/hold", Hold, body=NewHold)
async def place_hold(call: Call[NewHold]) -> Hold:
    """Stop all sending, on every node, within a second. Publishing goes on."""
    return await holds.place_hold(call.engine, None, call.input)


@routes.add("GET", "/v1/hold", Hold, scope="read")
async def get_hold(call: Call[None]) -> Hold:
    """See whether the whole service is on hold, and when the first delivery would expire."""
    return await holds.get_hold(call.engine, None)


@routes.add("DELETE", "/v1/hold", None)
async def lift_hold(call: Call[None]) -> None:
    """Resume sending, gradually. Accounts' own holds stay in place."""
    await holds.lift_hold(call.engine, None)


@routes.add("GET", "/v1/hold/accounts", Page[Hold], query=Paging, scope="read")
async def list_account_holds(call: Call[Paging]) -> Page[Hold]:
    """List the accounts that have a hold of their own."""
    return await holds.list_held_accounts(call.engine, call.input)


@routes.add("PUT", ACCOUNT + "/hold", Hold, body=NewHold)
async def place_account_hold(call: Call[NewHold]) -> Hold:
    """Stop sending to one account's endpoints. Publishing goes on."""
    return await holds.place_hold(call.engine, call.account, call.input)


@routes.add("GET", ACCOUNT + "/hold", Hold, scope="read")
async def get_account_hold(call: Call[None]) -> Hold:
    """See whether an account has a hold of its own, and when its first delivery would expire."""
    return await holds.get_hold(call.engine, call.account)


@routes.add("DELETE", ACCOUNT + "/hold", None)
async def lift_account_hold(call: Call[None]) -> None:
    """Lift an account's own hold."""
    await holds.lift_hold(call.engine, call.account)
