"""The list of endpoints, and an endpoint's own page."""

from starlette.responses import Response

from pombo.domain.refusal import not_found
from pombo.operations import accounts, catalogue
from pombo.operations.access import pull_tokens
from pombo.operations.pages import portal_queries
from pombo.portal.customer import deliveries, editing, unmatched
from pombo.portal.customer.forms import EndpointForm
from pombo.portal.page import ENDPOINT, PORTAL, Pages
from pombo.portal.visit import Visit

pages = Pages()


@pages.add("GET", PORTAL + "/", "session")
async def list_endpoints(visit: Visit) -> Response:
    return visit.render(
        "customer/endpoints",
        activities=await _activities(visit),
        policy=accounts.get_policy(visit.engine, visit.account.policy),
        with_room=await editing.environments_with_room(visit),
    )


@pages.add("GET", ENDPOINT, "session")
async def show_endpoint(visit: Visit) -> Response:
    activities = {each.endpoint.id: each for each in await _activities(visit)}
    if (activity := activities.get(visit.path["endpoint"])) is None:
        raise not_found("endpoint")
    types = await catalogue.list_summaries(visit.engine, visit.grant)
    return visit.render(
        "customer/endpoint",
        activity=activity,
        endpoint=activity.endpoint,
        filter=EndpointForm.showing(activity.endpoint).filter,
        policy=accounts.get_policy(visit.engine, visit.account.policy),
        secret_status=await portal_queries.secret_status(*visit.endpoint),
        stopped_by=await portal_queries.find_stopping_attempt(visit.engine, activity.endpoint),
        tokens=await pull_tokens.list_tokens(*visit.endpoint),
        changes=await portal_queries.list_changes(*visit.endpoint),
        types=[each.name for each in types],
        unknown_types=unmatched.unknown_types(activity.endpoint.event_types or [], types),
        examples=[each.name for each in types if each.has_example],
        **await deliveries.history_of_endpoint(visit),
    )


async def _activities(visit: Visit) -> list[portal_queries.Activity]:
    grant = visit.grant
    return await portal_queries.list_activity(
        visit.engine, visit.account.id, grant.environment, whole_url=not grant.read_only
    )
