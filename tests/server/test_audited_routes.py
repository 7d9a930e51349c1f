"""Every route that changes something, reads a secret or exports writes to the audit log.

A new route that is not a GET fails here until it is listed, with its action or as not recorded.
"""

from collections import defaultdict
from typing import get_args

import pytest

from pombo import models
from pombo.api.app import GROUPS
from pombo.api.svix import router as svix
from pombo.portal import PAGES
from pombo.portal.rendering import environment
from pombo.server.front import create_front
from tests.portal.visitor import customer, operator
from tests.support.svix import Svix
from tests.support.world import API_KEY, START, sqlite_only, stamp

ACCOUNT = "/v1/accounts/{account}"
ENDPOINT = ACCOUNT + "/endpoints/{id}"
PORTAL = "/portal/{place}"
PORTAL_ENDPOINT = PORTAL + "/endpoints/{endpoint}"
APP = "/api/v1/app/{app}"
APP_ENDPOINT = APP + "/endpoint/{endpoint}"
MESSAGE = APP + "/msg/{message}"
SVIX_TYPE = "/api/v1/event-type/{name:path}"
HEADERS = {"headers": {"X-Other": "1"}}
HEADER_VALUE = "a-value-that-may-be-a-credential"
URL = {"url": "https://h.test/other"}
SINCE = {"since": stamp(START)}

# Each route's action, and its body or form.
RECORDED = {
    f"PUT {ACCOUNT}": ("account.changed", {"name": "Acme"}),
    f"DELETE {ACCOUNT}": ("account.deleted", None),
    f"POST {ACCOUNT}/endpoints": ("endpoint.created", URL),
    f"PATCH {ENDPOINT}": ("endpoint.changed", URL),
    f"DELETE {ENDPOINT}": ("endpoint.removed", None),
    f"POST {ENDPOINT}/test": ("endpoint.tested", None),
    f"POST {ENDPOINT}/activate": ("endpoint.activated", None),
    f"POST {ENDPOINT}/pause": ("endpoint.paused", None),
    f"POST {ENDPOINT}/recover": ("endpoint.recovered", SINCE),
    f"GET {ENDPOINT}/secret": ("secret.revealed", None),
    f"POST {ENDPOINT}/secret/rotate": ("secret.rotated", {}),
    f"POST {ENDPOINT}/tokens": ("token.created", {}),
    f"DELETE {ENDPOINT}/tokens/{{token_id}}": ("token.revoked", None),
    f"POST {ACCOUNT}/deliveries/{{id}}/resend": ("delivery.resent", None),
    f"DELETE {ACCOUNT}/events/{{id}}": ("event.erased", None),
    f"GET {ACCOUNT}/export": ("events.exported", None),
    f"POST {ACCOUNT}/portal-links": ("portal_link.created", {}),
    f"DELETE {ACCOUNT}/portal-sessions": ("portal_sessions.revoked", None),
    f"PUT {ACCOUNT}/hold": ("hold.placed", {}),
    f"DELETE {ACCOUNT}/hold": ("hold.lifted", None),
    "PUT /v1/hold": ("hold.placed", {}),
    "DELETE /v1/hold": ("hold.lifted", None),
    "PUT /v1/event-types/{name:path}": ("event_type.saved", {}),
    "DELETE /v1/event-types/{name:path}": ("event_type.deleted", None),
    "POST /v1/imports/svix": ("account.created", {"application": {"id": "app_1", "name": "A"}}),
    "POST /v1/keys": ("key.created", {"name": "other", "scope": "read"}),
    "DELETE /v1/keys/{id}": ("key.revoked", None),
    "DELETE /v1/outbox/rejects/{id}": ("outbox_reject.discarded", None),
    "POST /v1/outbox/rejects/{id}/retry": ("outbox_reject.retried", None),
    "POST /api/v1/app": ("account.created", {"name": "New"}),
    f"PUT {APP}": ("account.changed", {"name": "Acme"}),
    f"PATCH {APP}": ("account.changed", {"uid": "renamed"}),
    f"DELETE {APP}": ("account.deleted", None),
    f"POST {APP}/endpoint": ("endpoint.created", URL),
    f"PUT {APP_ENDPOINT}": ("endpoint.changed", URL),
    f"PATCH {APP_ENDPOINT}": ("endpoint.disabled", {"disabled": True}),
    f"DELETE {APP_ENDPOINT}": ("endpoint.removed", None),
    f"GET {APP_ENDPOINT}/secret": ("secret.revealed", None),
    f"POST {APP_ENDPOINT}/secret/rotate": ("secret.rotated", {}),
    f"GET {APP_ENDPOINT}/headers": ("endpoint.headers_read", None),
    f"PUT {APP_ENDPOINT}/headers": ("endpoint.changed", HEADERS),
    f"PATCH {APP_ENDPOINT}/headers": ("endpoint.changed", HEADERS),
    f"POST {APP_ENDPOINT}/recover": ("endpoint.recovered", SINCE),
    f"POST {APP_ENDPOINT}/send-example": ("endpoint.tested", {"eventType": "order.paid"}),
    f"POST {MESSAGE}/endpoint/{{endpoint}}/resend": ("delivery.resent", None),
    f"DELETE {MESSAGE}/content": ("event.erased", None),
    f"DELETE {MESSAGE}/attempt/{{attempt}}/content": ("attempt.response_erased", None),
    "POST /api/v1/event-type": ("event_type.saved", {"name": "new", "description": ""}),
    f"PUT {SVIX_TYPE}": ("event_type.saved", {"description": "Paid"}),
    f"PATCH {SVIX_TYPE}": ("event_type.saved", {"description": "Paid"}),
    f"DELETE {SVIX_TYPE}": ("event_type.saved", None),  # Svix's API archives a type.
    "POST /api/v1/auth/app-portal-access/{app}": ("portal_link.created", {}),
    "POST /api/v1/auth/dashboard-access/{app}": ("portal_link.created", {}),
    f"POST {PORTAL}/sign-out": ("session.ended", {}),
    f"POST {PORTAL}/endpoints/new": ("endpoint.created", URL),
    f"POST {PORTAL_ENDPOINT}/edit": ("endpoint.changed", URL | {"confirmed": "1"}),
    f"POST {PORTAL_ENDPOINT}/remove": ("endpoint.removed", {}),
    f"POST {PORTAL_ENDPOINT}/test": ("endpoint.tested", {}),
    f"POST {PORTAL_ENDPOINT}/example": ("endpoint.tested", {"type": "order.paid"}),
    f"POST {PORTAL_ENDPOINT}/test-and-activate": ("endpoint.activated", {}),
    f"POST {PORTAL_ENDPOINT}/activate": ("endpoint.activated", {}),
    f"POST {PORTAL_ENDPOINT}/pause": ("endpoint.paused", {}),
    f"POST {PORTAL_ENDPOINT}/recover": ("endpoint.recovered", SINCE),
    f"POST {PORTAL_ENDPOINT}/secret": ("secret.revealed", {}),
    f"POST {PORTAL_ENDPOINT}/rotate": ("secret.rotated", {}),
    f"POST {PORTAL_ENDPOINT}/tokens": ("token.created", {}),
    f"POST {PORTAL_ENDPOINT}/tokens/{{token_id}}": ("token.revoked", {}),
    f"POST {PORTAL}/deliveries/{{delivery}}/resend": ("delivery.resent", {}),
    "POST /console/sign-in": ("session.started", {"key": API_KEY}),
    "POST /console/sign-out": ("session.ended", {}),
    "POST /console/accounts/new": ("account.created", {"id": "new", "policy": "simple"}),
    "POST /console/account": (
        "account.changed",
        {"name": "Acme", "policy": "standard", "envelope": "data"},
    ),
    "POST /console/portal": ("portal_link.created", {"id": "acme"}),
    "POST /console/outbox": ("outbox_reject.discarded", {"confirmed": "1"}),
    "POST /console/hold": ("hold.placed", {}),
}
NOT_RECORDED = {
    # An event is its own record.
    f"POST {ACCOUNT}/events",
    "POST /v1/events/batch",
    # So is an attempt.
    "POST /v1/pull/fetch",
    "POST /v1/pull/acknowledge",
    f"POST {APP}/msg",
    # These record `session.started`, which tests/portal checks, because they need a new link.
    "POST /portal/link/{token}",
    "POST /console/link/{token}",
}

OPERATIONS = [operation for routes in GROUPS for operation in routes] + svix.OPERATIONS
ROUTES = {f"{each.method} {each.path}" for each in OPERATIONS}
ROUTES |= {f"{method} {page.path}" for page in PAGES for method in page.methods}
READS = sorted(route for route in ROUTES - RECORDED.keys() if route.startswith("GET "))


@pytest.fixture
def world_options():
    return {"app": create_front, "default_policy": "standard"}


class Scene:
    """One of each thing that a path can name, and someone signed in to each front end."""

    async def set_up(self, world):
        self.world = world
        await world.account()
        await world.call("PUT", "/v1/event-types/order.paid", {"example": {}})
        self.endpoint = await world.endpoint(headers={"X-Token": HEADER_VALUE})
        delivery = await world.deliver()
        key = await world.call("POST", "/v1/keys", {"name": "spare", "scope": "read"})
        async with world.engine.store.write() as tx:
            await tx.fetch(
                """INSERT INTO outbox_rejects
                    (account, type, data, optional_columns, code, detail, rejected_at)
                VALUES ('acme', 'order.paid', '{}', '{}', 'not_found', '', $1)""",
                tx.now,
            )
        # By the segment that comes before the parameter in a path.
        self.ids = defaultdict(lambda: "1", accounts="acme", keys=key["id"], policies="simple")
        self.ids |= {"endpoints": self.endpoint["id"], "deliveries": delivery["id"]}
        self.ids |= {"events": delivery["event_id"], "event-types": "order.paid"}
        attempts = await Svix(world)("GET", f"attempt/msg/{delivery['event_id']}")
        self.ids |= dict.fromkeys(("app", "app-portal-access", "dashboard-access"), "acme")
        self.ids |= {"endpoint": self.endpoint["id"], "msg": delivery["event_id"]}
        self.ids |= {"attempt": attempts["data"][0]["id"], "event-type": "order.paid"}
        self.visitors = {"portal": await customer(world), "console": await operator(world)}
        self.ids["portal"] = self.visitors["portal"].home.split("/")[2]
        return self

    async def request(self, route, body=None):
        method, pattern = route.split()
        parts = pattern.split("/")
        path = "/".join(self.ids[parts[n - 1]] if "{" in p else p for n, p in enumerate(parts))
        if (visitor := self.visitors.get(parts[1])) is None:
            return await self.world.api.request(method, path, json=body)
        form = body is not None and {"csrf": visitor.csrf} | body
        query = {"id": "acme"} if path == "/console/account" else None
        return await visitor.http.request(method, path, data=form or None, params=query)


def test_every_route_that_is_not_a_plain_read_is_listed():
    assert ROUTES - set(READS) == RECORDED.keys() | NOT_RECORDED


@sqlite_only
@pytest.mark.parametrize("route", RECORDED)
async def test_a_route_records_its_action_and_who_asked(world, route):
    (action, body), scene = RECORDED[route], await Scene().set_up(world)
    if action == "endpoint.activated":
        await world.act(scene.endpoint, "pause")
    if action.startswith("token."):
        pulled = await world.endpoint("", kind="pull")
        scene.ids |= {
            "endpoints": pulled["id"],
            "tokens": (await world.act(pulled, "tokens"))["id"],
        }
    if action == "hold.lifted":
        await scene.request(route.replace("DELETE", "PUT"))
    last_id = (await world.get("/v1/audit"))["data"][0]["id"]
    response = await scene.request(route, body)
    entries = [each for each in await world.pages("/v1/audit") if each["id"] > last_id]
    via = front if (front := route.split("/")[1]) in scene.visitors else "api"
    assert [(each["action"], each["via"]) for each in entries[:1]] == [(action, via)], (
        response.status_code
    )
    assert not any(secret in str(entries) for secret in (scene.endpoint["secret"], HEADER_VALUE))
    if action.partition(".")[0] in ("endpoint", "secret", "delivery", "event", "attempt"):
        assert entries[0]["environment"] == "production"  # Or a session kept to it would miss this.


@sqlite_only
async def test_no_other_read_gives_a_secret_or_a_file(world):
    scene = await Scene().set_up(world)
    for route in READS:
        response = await scene.request(route)
        assert scene.endpoint["secret"] not in response.text, route
        assert HEADER_VALUE not in response.text, route
        assert "content-disposition" not in response.headers, route


def test_every_action_has_words_and_is_in_the_manual(pytestconfig):
    actions = set(get_args(models.AuditAction))
    assert environment("en").get_template("audit_parts.html").module.actions.keys() == actions
    manual = (pytestconfig.rootpath / "docs/audit-log.md").read_text()
    assert {action for action in actions if f"`{action}`" not in manual} == set()
