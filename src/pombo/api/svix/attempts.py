"""Routes for attempts."""

from typing import Literal

from pombo import models
from pombo.api.operation import Call, Routes
from pombo.api.svix import views
from pombo.api.svix.lists import History, Page
from pombo.api.svix.reading import APP, MESSAGE, account_of, endpoint_of, query_of
from pombo.api.svix.views import Json
from pombo.operations.svix import attempts, endpoints
from pombo.store.svix.history import AttemptFilter
from pombo.store.svix.scanning import Window

_ATTEMPT = MESSAGE + "/attempt/{attempt}"

routes = Routes("Attempts")


class _Attempts(History):
    status: Literal[0, 1, 2, 3, 4] | None = None
    status_code_class: Literal[0, 100, 200, 300, 400, 500] | None = None
    endpoint_id: models.Label | None = None
    with_msg: bool = False

    @property
    def wanted(self) -> AttemptFilter:
        succeeded = None if self.status is None else self.status == views.SUCCESS
        return AttemptFilter(succeeded, self.status_code_class, *self.times)

    async def attempt_window(self) -> Window:
        """An attempt is recorded when it ends, so the statuses of unfinished ones match none."""
        window = await self.window("descending")
        return window if self.status in (None, views.SUCCESS, views.FAIL) else window.within(high=0)


@routes.add("GET", APP + "/attempt/endpoint/{endpoint}", Page, scope="read")
async def list_attempts_of_endpoint(call: Call[None]) -> Page:
    query = query_of(call, _Attempts)
    account, endpoint = await endpoint_of(call)
    found = await attempts.of_endpoint(
        call.engine,
        account.id,
        endpoint.id,
        await query.attempt_window(),
        query.wanted,
        query.of_events,
        with_data=query.with_msg and query.with_content,
    )

    def view(each: attempts.Shown) -> Json:
        shown = views.attempt(each, query.with_content, call.is_admin)
        if query.with_msg:
            shown["msg"] = views.message(each.message.event, each.message.data, query.with_content)
        return shown

    return query.page(found, view)


# The second and third are what older SDKs call.
@routes.add("GET", APP + "/attempt/msg/{message}", Page, scope="read")
@routes.add("GET", MESSAGE + "/attempt", Page, scope="read")
@routes.add("GET", MESSAGE + "/endpoint/{endpoint}/attempt", Page, scope="read")
async def list_attempts_of_message(call: Call[None]) -> Page:
    query, account, endpoint_id = query_of(call, _Attempts), await account_of(call), None
    if name := call.path.get("endpoint", query.endpoint_id):
        endpoint_id = (await endpoints.get(call.engine, call.path["app"], name))[1].id
    found = await attempts.of_message(
        call.engine,
        account.id,
        call.path["message"],
        endpoint_id,
        await query.attempt_window(),
        query.wanted,
        query.of_events,
    )
    return query.page(found, lambda each: views.attempt(each, query.with_content, call.is_admin))


@routes.add("GET", _ATTEMPT, Json, scope="read")
async def get_attempt(call: Call[None]) -> Json:
    account = await account_of(call)
    found = await attempts.get(call.engine, account.id, call.path["message"], call.path["attempt"])
    return views.attempt(found, with_content=True, whole_url=call.is_admin)


@routes.add("DELETE", _ATTEMPT + "/content", None)
async def expunge_attempt(call: Call[None]) -> None:
    account, path = await account_of(call), call.path
    await attempts.erase_response(call.engine, account.id, path["message"], path["attempt"])
