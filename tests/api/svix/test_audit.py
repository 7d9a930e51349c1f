"""Every route that changes something, or reads a secret, writes to the audit log."""

from pombo.api.svix.reading import APP, ENDPOINT, MESSAGE
from pombo.api.svix.router import OPERATIONS
from tests.support.world import START, URL, sqlite_only, stamp

TYPE = "/api/v1/event-type/{name:path}"

# In an order in which each can succeed.
RECORDED = {
    "POST /api/v1/app": ("account.created", {"name": "New"}),
    f"PUT {APP}": ("account.changed", {"name": "Put", "uid": "acme"}),
    f"PATCH {APP}": ("account.changed", {"name": "Patched"}),
    f"POST {APP}/endpoint": ("endpoint.created", {"url": URL}),
    f"PUT {ENDPOINT}/headers": ("endpoint.changed", {"headers": {"A": "1"}}),
    f"PATCH {ENDPOINT}/headers": ("endpoint.changed", {"headers": {"B": "2"}}),
    f"GET {ENDPOINT}/headers": ("endpoint.headers_read", None),
    f"GET {ENDPOINT}/secret": ("secret.revealed", None),
    f"POST {ENDPOINT}/secret/rotate": ("secret.rotated", {}),
    f"POST {ENDPOINT}/recover": ("endpoint.recovered", {"since": stamp(START)}),
    f"POST {ENDPOINT}/send-example": ("endpoint.tested", {"eventType": "svix.ping"}),
    f"POST {MESSAGE}/endpoint/{{endpoint}}/resend": ("delivery.resent", None),
    f"DELETE {MESSAGE}/attempt/{{attempt}}/content": ("attempt.response_erased", None),
    f"DELETE {MESSAGE}/content": ("event.erased", None),
    f"PATCH {ENDPOINT}": ("endpoint.disabled", {"disabled": True}),
    f"PUT {ENDPOINT}": ("endpoint.activated", {"url": URL, "uid": "main"}),
    f"DELETE {ENDPOINT}": ("endpoint.removed", None),
    "POST /api/v1/event-type": ("event_type.saved", {"name": "a", "description": ""}),
    f"PUT {TYPE}": ("event_type.saved", {"description": "Put"}),
    f"PATCH {TYPE}": ("event_type.saved", {"description": "Patched"}),
    f"DELETE {TYPE}": ("event_type.saved", None),  # It is archived.
    "POST /api/v1/auth/app-portal-access/{app}": ("portal_link.created", {}),
    "POST /api/v1/auth/dashboard-access/{app}": ("portal_link.created", {}),
    f"DELETE {APP}": ("account.deleted", None),
}


def test_every_route_that_changes_something_is_listed():
    changing = {f"{each.method} {each.path}" for each in OPERATIONS if each.method != "GET"}
    assert changing - RECORDED.keys() == {f"POST {APP}/msg"}  # An event is its own record.


@sqlite_only
async def test_each_records_its_action_and_the_key_that_asked(world, svix):
    await svix.endpoint()
    await svix.message(eventId="m")
    [attempt] = await svix.all("attempt/msg/m")
    names = {"app": "acme", "endpoint": "main", "message": "m", "attempt": attempt, "name": "a"}
    token = (await world.call("POST", "/v1/keys", {"name": "shop", "scope": "admin"}))["key"]
    last_id = (await world.get("/v1/audit"))["data"][0]["id"]
    for route, (action, body) in RECORDED.items():
        method, path = route.replace(":path", "").replace("/api/v1", "").split()
        await svix(method, path.format(**names), body, token=token)
        entry = (await world.get("/v1/audit"))["data"][0]
        assert (entry["action"], entry["via"], entry["key"]) == (action, "api", "shop"), route
        assert entry["id"] > last_id, route
        last_id = entry["id"]
