"""Routes for endpoints, and for their secrets, headers and counts."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from pombo import models
from pombo.api.operation import Call, Reply, Routes
from pombo.api.svix import views
from pombo.api.svix.errors import unsupported
from pombo.api.svix.lists import Listing, Page
from pombo.api.svix.reading import (
    APP,
    ENDPOINT,
    Body,
    Query,
    Rated,
    account_of,
    endpoint_of,
    query_of,
)
from pombo.api.svix.views import Json
from pombo.domain.records import Account, Endpoint
from pombo.domain.refusal import not_found
from pombo.domain.signatures import with_prefix
from pombo.domain.times import from_datetime
from pombo.operations import endpoints
from pombo.operations.svix import endpoints as svix_endpoints
from pombo.operations.svix import messages

routes = Routes("Endpoints")


class _Patch(Rated, kw_only=True):
    url: str | UnsetType = UNSET
    uid: models.Label | UnsetType | None = UNSET
    description: models.Description | UnsetType | None = UNSET
    disabled: bool | UnsetType | None = UNSET
    event_types: models.EventTypes | UnsetType | None = UNSET
    filter_types: models.EventTypes | UnsetType | None = UNSET  # Its name in older SDKs.
    channels: models.Channels | UnsetType | None = UNSET
    metadata: models.Metadata | UnsetType | None = UNSET
    headers: dict[str, str] | None = None
    channels_query: str | None = None

    def given(self) -> dict[str, Any]:
        """The fields that the request has, under Pombo's names."""
        if self.channels_query:
            raise unsupported("channelsQuery", "queries over channels")
        types = self.event_types if self.filter_types is UNSET else self.filter_types
        fields = {
            "url": self.url,
            "external_id": self.uid,
            "description": "" if self.description is None else self.description,
            "event_types": self.event_types or types,
            "channels": self.channels,
            "metadata": {} if self.metadata is None else self.metadata,
            "rate_per_second": self.rate,
            "headers": UNSET if self.headers is None else self.headers,
        }
        return {name: value for name, value in fields.items() if value is not UNSET}


class _Whole(_Patch, kw_only=True):
    url: str
    secret: str | None = None


# The values that a PUT gives to the fields it leaves out. Fields that Svix lacks keep their value.
_CLEARED = dict.fromkeys(("external_id", "event_types", "channels", "rate_per_second")) | {
    "description": "",
    "metadata": {},
}


class _Rotation(Body):
    key: str | None = None
    grace_period_seconds: Annotated[int, Meta(ge=0, le=7 * 86_400)] | None = None


class _Headers(Body):
    headers: dict[str, str]


class _HeadersPatch(Body):
    headers: dict[str, str | None]
    delete_headers: list[str] | None = None


class _Recovery(Body):
    since: models.Time
    until: models.Time | None = None


class _Range(Query):
    since: models.Time | None = None
    until: models.Time | None = None


async def _shown(call: Call[Any], account: Account, endpoint_id: str) -> Json:
    owned = await svix_endpoints.of_account(call.engine, account.id)
    if endpoint_id not in owned:
        raise not_found("endpoint")
    return views.endpoint(owned[endpoint_id])


async def _create(call: Call[_Whole], account: Account) -> Json:
    given = call.input
    new = models.NewEndpoint(
        **given.given(),
        secret=given.secret and with_prefix(given.secret),
        state="disabled" if given.disabled else None,
    )
    created = await endpoints.create_endpoint(call.engine, account.id, new)
    return await _shown(call, account, created.id)


async def _change(
    call: Call[Any], account: Account, known: Endpoint, fields: Json, disabled: bool | None
) -> Json:
    """A paused endpoint is shown as disabled, so asking to disable it changes nothing."""
    change = models.EndpointChange(**fields)
    await endpoints.change_endpoint(call.engine, account.id, known.id, change)
    if disabled is not None and disabled != (known.state != "active"):
        state: models.EndpointState = "disabled" if disabled else "active"
        await svix_endpoints.switch(call.engine, account.id, known.id, state)
    return await _shown(call, account, known.id)


@routes.add("POST", APP + "/endpoint", Json, body=_Whole, statuses=(201,))
async def create_endpoint(call: Call[_Whole]) -> Json:
    return await _create(call, await account_of(call))


@routes.add("GET", APP + "/endpoint", Page, scope="read")
async def list_endpoints(call: Call[None]) -> Page:
    query = query_of(call, Listing)
    owned = await svix_endpoints.of_account(call.engine, (await account_of(call)).id)

    async def place_of(name: str) -> int:
        return (await svix_endpoints.get(call.engine, call.path["app"], name))[1].created_at

    window = await query.window("descending", place_of)
    found = window.pick((each.created_at, each) for each in owned.values())
    return query.page(found, lambda each: views.endpoint(each, call.is_admin))


@routes.add("GET", ENDPOINT, Json, scope="read")
async def get_endpoint(call: Call[None]) -> Json:
    return views.endpoint((await endpoint_of(call))[1], call.is_admin)


@routes.add("PUT", ENDPOINT, Json, body=_Whole)
async def put_endpoint(call: Call[_Whole]) -> Reply:
    account = await account_of(call)
    owned = await svix_endpoints.of_account(call.engine, account.id)
    known = svix_endpoints.named(owned.values(), call.path["endpoint"])
    if known is None:
        return Reply(201, await _create(call, account))
    fields = _CLEARED | call.input.given()
    return Reply(200, await _change(call, account, known, fields, bool(call.input.disabled)))


@routes.add("PATCH", ENDPOINT, Json, body=_Patch)
async def patch_endpoint(call: Call[_Patch]) -> Json:
    disabled = None if call.input.disabled is UNSET else call.input.disabled
    return await _change(call, *await endpoint_of(call), call.input.given(), disabled)


@routes.add("DELETE", ENDPOINT, None)
async def delete_endpoint(call: Call[None]) -> None:
    account, endpoint = await endpoint_of(call)
    await endpoints.remove_endpoint(call.engine, account.id, endpoint.id)


@routes.add("GET", ENDPOINT + "/secret", Json)
async def get_secret(call: Call[None]) -> Json:
    account, endpoint = await endpoint_of(call)
    return {"key": (await endpoints.reveal_secret(call.engine, account.id, endpoint.id)).secret}


@routes.add("POST", ENDPOINT + "/secret/rotate", None, body=_Rotation)
async def rotate_secret(call: Call[_Rotation]) -> None:
    account, endpoint = await endpoint_of(call)
    rotation = models.Rotation(call.input.key and with_prefix(call.input.key))
    if call.input.grace_period_seconds is not None:
        rotation.grace = f"{call.input.grace_period_seconds}s"
    await endpoints.rotate_secret(call.engine, account.id, endpoint.id, rotation)


@routes.add("GET", ENDPOINT + "/headers", Json, scope="read")
async def get_headers(call: Call[None]) -> Json:
    account, endpoint = await endpoint_of(call)
    shown: dict[str, str] = {}
    if call.is_admin and endpoint.credentials.headers:
        shown = await svix_endpoints.reveal_headers(call.engine, account.id, endpoint.id)
    return {"headers": shown, "sensitive": sorted(endpoint.credentials.headers.keys() - shown)}


@routes.add("PUT", ENDPOINT + "/headers", None, body=_Headers)
async def put_headers(call: Call[_Headers]) -> None:
    await _change(call, *await endpoint_of(call), {"headers": call.input.headers}, None)


@routes.add("PATCH", ENDPOINT + "/headers", None, body=_HeadersPatch)
async def patch_headers(call: Call[_HeadersPatch]) -> None:
    account, endpoint = await endpoint_of(call)
    patch = dict.fromkeys(call.input.delete_headers or ()) | call.input.headers
    named = {name.lower() for name in patch}
    headers = {
        name: models.MASK for name in endpoint.credentials.headers if name.lower() not in named
    }
    headers |= {name: value for name, value in patch.items() if value is not None}
    await _change(call, account, endpoint, {"headers": headers}, None)


@routes.add("GET", ENDPOINT + "/stats", Json, scope="read")
async def get_stats(call: Call[None]) -> Json:
    query = query_of(call, _Range)
    account, endpoint = await endpoint_of(call)
    since, until = (from_datetime(each) if each else None for each in (query.since, query.until))
    counts = await svix_endpoints.count(call.engine, account.id, endpoint.id, since, until)
    return {
        "success": counts.succeeded,
        "fail": counts.failed,
        "pending": counts.pending,
        "sending": counts.sending,
        "canceled": counts.cancelled,
    }


@routes.add("POST", ENDPOINT + "/recover", Json, body=_Recovery, statuses=(202,))
async def recover(call: Call[_Recovery]) -> Json:
    """All is queued before this answers, but `running` is the one status that every SDK reads."""
    account, endpoint = await endpoint_of(call)
    recovery = models.Recovery(call.input.since, call.input.until)
    await messages.recover(call.engine, account.id, endpoint.id, recovery)
    return {
        "id": f"qtask_{secrets.token_hex(14)}",
        "status": "running",
        "task": "endpoint.recover",
        "updatedAt": datetime.now(UTC),
    }
