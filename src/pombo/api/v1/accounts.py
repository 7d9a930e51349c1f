"""Routes for accounts and policies."""

from pombo.api.operation import ACCOUNT, Call, Reply, Routes
from pombo.models import Account, AccountChange, Page, Policy
from pombo.operations import accounts
from pombo.operations.paging import Paging

routes = Routes("Accounts")


@routes.add("PUT", ACCOUNT, Account, body=AccountChange, statuses=(200, 201))
async def put_account(call: Call[AccountChange]) -> Reply:
    """Create an account (201) or change it (200). Omitted fields keep their value."""
    account, is_new = await accounts.put_account(call.engine, call.account, call.input)
    return Reply(201 if is_new else 200, account)


@routes.add("GET", "/v1/accounts", Page[Account], query=Paging, scope="read")
async def list_accounts(call: Call[Paging]) -> Page[Account]:
    """List accounts."""
    return await accounts.list_accounts(call.engine, call.input)


@routes.add("GET", ACCOUNT, Account, scope="read")
async def get_account(call: Call[None]) -> Account:
    """Get an account and its usage."""
    return await accounts.get_account(call.engine, call.account)


@routes.add("DELETE", ACCOUNT, None)
async def delete_account(call: Call[None]) -> None:
    """Delete an account and all that it owns."""
    await accounts.delete_account(call.engine, call.account)


@routes.add("GET", "/v1/policies", Page[Policy], query=Paging, scope="read")
async def list_policies(call: Call[Paging]) -> Page[Policy]:
    """List the policies that an account can have."""
    return accounts.list_policies(call.engine, call.input)


@routes.add("GET", "/v1/policies/{name}", Policy, scope="read")
async def get_policy(call: Call[None]) -> Policy:
    """Get a policy's schedule, response table and limits."""
    return accounts.get_policy(call.engine, call.path["name"])
