"""Routes for applications."""

from typing import Any

from msgspec import UNSET, UnsetType

from pombo import models
from pombo.api.operation import Call, Reply, Routes
from pombo.api.svix import views
from pombo.api.svix.errors import SvixRefusal
from pombo.api.svix.lists import Listing, Page
from pombo.api.svix.reading import APP, Query, Rated, Uid, account_of, query_of
from pombo.api.svix.views import Json
from pombo.domain.records import Account
from pombo.domain.refusal import invalid
from pombo.operations import accounts
from pombo.operations.access import keys
from pombo.operations.svix import applications

routes = Routes("Applications")


class NewApplication(Rated, kw_only=True):
    name: models.Label
    uid: Uid | None = None
    metadata: models.Metadata | None = None

    def settings(self) -> models.AccountChange:
        return models.AccountChange(
            name=self.name, metadata=self.metadata or {}, rate_per_second=self.rate or None
        )


class _Patch(Rated):
    name: models.Label | UnsetType = UNSET
    uid: Uid | UnsetType | None = UNSET
    metadata: models.Metadata | UnsetType = UNSET


class _Creation(Query):
    get_if_exists: bool = False


class _Listing(Listing):
    exclude_apps_with_no_endpoints: bool = False
    exclude_apps_with_disabled_endpoints: bool = False
    exclude_apps_with_svix_play_endpoints: bool = False


async def get_or_create(call: Call[Any], new: NewApplication | None) -> Account:
    """For a request that may bring its application along, in case that does not exist yet."""
    name = call.path["app"]
    if new is None or await applications.find(call.engine, name):
        return await account_of(call)
    if new.uid != name:
        code = "application_uid_mismatch" if new.uid else "application_uid_missing"
        raise SvixRefusal(422, code, "`application.uid`: give the uid that is in the path.")
    keys.require("admin", call.scope)
    return (await applications.get_or_create(call.engine, name, new.settings()))[0]


@routes.add("POST", "/api/v1/app", Json, body=NewApplication)
async def create_application(call: Call[NewApplication]) -> Reply:
    new, is_new = call.input, True
    if query_of(call, _Creation).get_if_exists and new.uid:
        account, is_new = await applications.get_or_create(call.engine, new.uid, new.settings())
    else:
        account = await applications.create(call.engine, new.uid, new.settings())
    return Reply(201 if is_new else 200, views.application(account))


@routes.add("GET", "/api/v1/app", Page, scope="read")
async def list_applications(call: Call[None]) -> Page:
    query = query_of(call, _Listing)
    for name in query.__struct_fields__:
        if name.startswith("exclude_") and getattr(query, name):
            raise invalid(name, "only hosted Svix has this filter. Leave it out.", "query")

    async def place_of(name: str) -> int:
        return (await applications.get(call.engine, name)).key

    window = await query.window("ascending", place_of)
    return query.page(await applications.list_applications(call.engine, window), views.application)


@routes.add("GET", APP, Json, scope="read")
async def get_application(call: Call[None]) -> Json:
    return views.application(await account_of(call))


@routes.add("PUT", APP, Json, body=NewApplication)
async def put_application(call: Call[NewApplication]) -> Reply:
    engine, new = call.engine, call.input
    if known := await applications.find(engine, call.path["app"]):
        changed = await applications.change(engine, known, new.uid, new.settings())
        return Reply(200, views.application(changed))
    return Reply(201, views.application(await applications.create(engine, new.uid, new.settings())))


@routes.add("PATCH", APP, Json, body=_Patch)
async def patch_application(call: Call[_Patch]) -> Json:
    patch, known = call.input, await account_of(call)
    change = models.AccountChange(
        name=patch.name, metadata=patch.metadata, rate_per_second=patch.rate
    )
    return views.application(await applications.change(call.engine, known, patch.uid, change))


@routes.add("DELETE", APP, None)
async def delete_application(call: Call[None]) -> None:
    await accounts.delete_account(call.engine, (await account_of(call)).id)
