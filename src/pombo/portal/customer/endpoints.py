"""The pages that list, show, add, edit and remove endpoints."""

from typing import Any

from starlette.responses import Response

from pombo import models
from pombo.domain.refusal import Refusal, invalid, not_found
from pombo.operations import accounts, catalogue, endpoints, portal_queries
from pombo.portal.customer import deliveries
from pombo.portal.customer.forms import EndpointForm
from pombo.portal.page import ENDPOINT, PORTAL, Pages
from pombo.portal.visit import Visit, convert

pages = Pages()


@pages.add("GET", PORTAL + "/", "session")
async def list_endpoints(visit: Visit) -> Response:
    policy = accounts.get_policy(visit.engine, visit.account.policy)
    return visit.render("customer/endpoints", activities=await _activities(visit), policy=policy)


@pages.add("GET POST", PORTAL + "/endpoints/new")
async def add_endpoint(visit: Visit) -> Response:
    form = EndpointForm.typed(visit.form)
    environment = (visit.form or visit.query).get("environment", visit.environments[0])
    if not visit.posted:
        return await _form_page(visit, form, environment=environment)
    try:
        if environment not in visit.environments:
            raise invalid("environment", "choose one of those listed.")
        new = convert(form.fields() | {"environment": environment}, models.NewEndpoint)
        endpoint = await endpoints.create_endpoint(visit.engine, visit.account.id, new)
    except Refusal as refusal:
        return await _form_page(visit, form, refusal, environment=environment)
    return visit.redirect(f"/endpoints/{endpoint.id}", done="created")


@pages.add("GET", ENDPOINT, "session")
async def show_endpoint(visit: Visit) -> Response:
    activities = {each.endpoint.id: each for each in await _activities(visit)}
    if (activity := activities.get(visit.path["endpoint"])) is None:
        raise not_found("endpoint")
    types = await catalogue.list_summaries(visit.engine)
    return visit.render(
        "customer/endpoint",
        activity=activity,
        endpoint=activity.endpoint,
        filter=EndpointForm.showing(activity.endpoint).filter,
        policy=accounts.get_policy(visit.engine, visit.account.policy),
        changes=await portal_queries.list_changes(*visit.endpoint),
        types=[each.name for each in types],
        examples=[each.name for each in types if each.has_example],
        **await deliveries.history_of_endpoint(visit),
    )


@pages.add("GET POST", ENDPOINT + "/edit")
async def edit_endpoint(visit: Visit) -> Response:
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    if not visit.posted:
        return await _form_page(visit, EndpointForm.showing(endpoint), endpoint=endpoint)
    form = EndpointForm.typed(visit.form)
    try:
        change = convert(form.fields(), models.EndpointChange)
        cancels = await endpoints.count_cancelled_by(*visit.endpoint, change)
        if cancels is not None and "confirmed" not in visit.form:
            return await _form_page(visit, form, endpoint=endpoint, cancels=cancels)
        await endpoints.change_endpoint(*visit.endpoint, change, by_customer=True)
    except Refusal as refusal:
        return await _form_page(visit, form, refusal, endpoint=endpoint)
    return visit.redirect(f"/endpoints/{endpoint.id}", done="saved")


@pages.add("GET POST", ENDPOINT + "/remove")
async def remove_endpoint(visit: Visit) -> Response:
    if not visit.posted:
        return visit.render(
            "customer/remove", endpoint=await endpoints.get_endpoint(*visit.endpoint)
        )
    await endpoints.remove_endpoint(*visit.endpoint)
    return visit.redirect(done="removed")


async def _activities(visit: Visit) -> list[portal_queries.Activity]:
    grant = visit.grant
    return await portal_queries.list_activity(
        visit.engine, visit.account.id, grant.environment, whole_url=not grant.read_only
    )


async def _form_page(
    visit: Visit, form: EndpointForm, refusal: Refusal | None = None, **context: Any
) -> Response:
    return visit.render(
        "customer/endpoint_form",
        refusal.status if refusal else 200,
        form=form,
        refusal=refusal,
        types=await catalogue.list_summaries(visit.engine),
        policy=accounts.get_policy(visit.engine, visit.account.policy),
        **{"endpoint": None, "cancels": None} | context,
    )
