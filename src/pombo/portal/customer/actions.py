"""What can be done to an endpoint: test, activate, pause, recover, and handle its secret."""

from starlette.responses import Response

from pombo import models
from pombo.domain.refusal import Refusal, not_found
from pombo.operations import catalogue, endpoints, publishing, resending
from pombo.operations.pages import portal_queries
from pombo.portal.customer.reference import example_of
from pombo.portal.page import ENDPOINT, Pages
from pombo.portal.visit import Visit, convert, read_time

pages = Pages()


@pages.add("POST", ENDPOINT + "/test")
async def test(visit: Visit) -> Response:
    return _back(visit, test=(await publishing.send_test(*visit.endpoint)).id)


@pages.add("POST", ENDPOINT + "/example")
async def send_example(visit: Visit) -> Response:
    name = visit.form.get("type", "")
    if all(each.name != name for each in await catalogue.list_summaries(visit.engine, visit.grant)):
        raise not_found("event type")
    event_type = await catalogue.get_event_type(visit.engine, name)
    if (data := example_of(event_type)) is None:
        raise not_found("example")
    sent = await publishing.send_test(*visit.endpoint, example=(event_type.name, data.encode()))
    return _back(visit, test=sent.id)


@pages.add("POST", ENDPOINT + "/test-and-activate")
async def test_and_activate(visit: Visit) -> Response:
    result = await publishing.send_test(*visit.endpoint)
    if result.state != "delivered":
        return _back(visit, test=result.id)
    return await _activate(visit, test=result.id)


@pages.add("POST", ENDPOINT + "/activate")
async def activate(visit: Visit) -> Response:
    return await _activate(visit)


async def _activate(visit: Visit, test: str | None = None) -> Response:
    """The page that follows offers to recover what the endpoint missed."""
    await endpoints.activate_endpoint(*visit.endpoint)
    return _back(visit, done="activated", test=test)


@pages.add("POST", ENDPOINT + "/pause")
async def pause(visit: Visit) -> Response:
    await endpoints.pause_endpoint(*visit.endpoint)
    return _back(visit)


@pages.add("GET POST", ENDPOINT + "/recover")
async def recover(visit: Visit) -> Response:
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    # By default it reaches as far back as it can: a long pause loses events from well before it.
    since = max(endpoint.created_at, await portal_queries.history_begins(visit.engine))
    counting, status = "count" in visit.form, 200
    answer: dict[str, object] = {"result": None, "refusal": None, "counted": counting}
    try:
        since = read_time(visit.form or visit.query, "since") or since
        if visit.posted:
            recovery = models.Recovery(since, dry_run=counting)
            answer["result"] = await resending.recover(*visit.endpoint, recovery)
            answer["out_of_reach"] = await resending.count_out_of_reach(*visit.endpoint, since)
    except Refusal as refusal:
        answer["refusal"], status = refusal, refusal.status
    return visit.render("customer/recover", status, endpoint=endpoint, since=since, **answer)


@pages.add("GET POST", ENDPOINT + "/secret")
async def reveal_secret(visit: Visit) -> Response:
    """Revealing is logged, so only a POST does it."""
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    status = await portal_queries.secret_status(*visit.endpoint)
    secret = (await endpoints.reveal_secret(*visit.endpoint)).secret if visit.posted else None
    return visit.render("customer/secret", endpoint=endpoint, secret=secret, secret_status=status)


@pages.add("GET POST", ENDPOINT + "/rotate")
async def rotate_secret(visit: Visit) -> Response:
    if not visit.posted:
        return visit.render(
            "customer/rotate", endpoint=await endpoints.get_endpoint(*visit.endpoint)
        )
    chosen = {"grace": visit.form.get("grace", "24h"), "key_type": visit.form.get("key_type")}
    rotation = convert(chosen, models.Rotation)
    await endpoints.rotate_secret(*visit.endpoint, rotation)
    # Redirect instead of showing the secret, because reloading this answer would rotate it again.
    return _back(visit, done="rotated")


def _back(visit: Visit, **query: str | None) -> Response:
    return visit.redirect(f"/endpoints/{visit.path['endpoint']}", **query)
