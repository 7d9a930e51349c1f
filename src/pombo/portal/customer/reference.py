"""The pages to look things up in: the event types, and the account's own rules."""

from starlette.responses import Response

from pombo import models
from pombo.operations import accounts, catalogue
from pombo.portal.page import PORTAL, Pages
from pombo.portal.visit import Visit
from pombo.rules.publishing import TESTS_PER_MINUTE

_TYPES_ON_A_PAGE = 50

pages = Pages()


def example_of(event_type: models.EventType) -> str | None:
    text = bytes(event_type.example).decode()
    return None if text == "null" else text


@pages.add("GET", PORTAL + "/event-types", "session")
async def list_event_types(visit: Visit) -> Response:
    text, after = visit.query.get("q", ""), visit.query.get("cursor")
    page = await catalogue.search_event_types(
        visit.engine, visit.grant, text, after, _TYPES_ON_A_PAGE
    )
    return visit.render("customer/event_types", page=page, example_of=example_of)


@pages.add("GET", PORTAL + "/help", "session")
async def show_help(visit: Visit) -> Response:
    policy = accounts.get_policy(visit.engine, visit.account.policy)
    statuses: dict[str, list[str]] = {}
    for status, action in sorted(policy.responses.items()):
        statuses.setdefault(action, []).append(status)
    return visit.render("customer/help", policy=policy, statuses=statuses, tests=TESTS_PER_MINUTE)
