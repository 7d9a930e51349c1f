import asyncio
import re

import pytest

from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.operations.access import sessions
from pombo.portal import PAGES
from pombo.portal.page import PORTAL
from tests.portal.visitor import Visitor, customer, link, operator
from tests.support.world import path_of

ROUTES = [
    (method, page.path.removeprefix(PORTAL + "/"))
    for page in PAGES
    if page.path.startswith(PORTAL)
    for method in page.methods
]
# Enough for each action to succeed, were it allowed.
FORM = {"url": "https://h.test/other", "confirmed": "1", "type": "order.paid"}


@pytest.fixture
async def ids(world):
    await world.account()
    await world.call("PUT", "/v1/event-types/order.paid", {"example": {}})
    endpoint = await world.endpoint("https://h.test/path-token", description="In production")
    delivery = await world.deliver()
    ids = {"endpoint": endpoint["id"], "delivery": delivery["id"], "event": delivery["event_id"]}
    return ids | {"token_id": "tok_0"}


async def request(visitor, method, path):
    return await (visitor.get(path) if method == "GET" else visitor.post(path, **FORM))


async def snapshot(world):
    return [await world.sql(f"SELECT * FROM {t}") for t in ("endpoints", "endpoint_log", "events")]


async def test_looking_at_a_link_does_not_use_it_up_but_following_it_does(world, ids):
    url, scanner = await link(world), Visitor(world).http
    for method in ("HEAD", "GET", "GET"):
        assert (await scanner.request(method, url)).status_code == 200
    assert not scanner.cookies
    answers = await asyncio.gather(*(Visitor(world).http.post(url) for _ in range(3)))
    assert sorted(answer.status_code for answer in answers) == [200, 401, 401]


async def test_links_and_sessions_expire_and_are_purged(world, ids):
    url, visitor = await link(world), await customer(world)
    await world.advance(15 * MINUTE)
    assert (await Visitor(world).http.post(url)).status_code == 401
    await world.restart()
    assert "In production" in await visitor.text()
    await world.advance(12 * HOUR)
    assert (await visitor.get()).status_code == 401
    await world.advance(31 * DAY)
    await world.purge()
    assert await world.count("passes") == 0


async def test_no_token_is_stored(world, ids):
    url, visitor = await link(world), await customer(world)
    stored = str(await world.sql("SELECT * FROM passes"))
    assert url.rpartition("/")[2] not in stored
    assert visitor.http.cookies["pombo_session"] not in stored


async def test_revoking_ends_one_accounts_links_and_sessions(world, ids):
    await world.account("other")
    url, visitor, other = await link(world), await customer(world), await customer(world, "other")
    await world.call("DELETE", "/portal-sessions")
    assert (await Visitor(world).http.post(url)).status_code == 401
    assert (await visitor.get()).status_code == 401
    assert (await other.get()).status_code == 200


async def test_a_session_ends_with_its_account_even_if_the_id_is_used_again(world, ids):
    visitor = await customer(world)
    await world.call("DELETE", "")
    await world.account()
    assert (await visitor.get()).status_code == 401
    await world.purge()
    assert await world.count("passes") == 0


async def test_signing_out_ends_the_session_itself(world, ids):
    visitor = await customer(world)
    cookie = {"cookie": f"pombo_session={visitor.http.cookies['pombo_session']}"}
    await visitor.post("sign-out")
    assert (await visitor.http.get(visitor.home, headers=cookie)).status_code == 401


@pytest.mark.parametrize("outsider", [{"account": "other"}, {"environment": "sandbox"}])
async def test_every_route_hides_another_accounts_or_environments_ids(world, ids, outsider):
    await world.account("other")
    owner = outsider.get("account", "acme")
    own = await world.endpoint(account=owner, environment="sandbox")
    visitor, before = await customer(world, **outsider), await snapshot(world)
    for method, path in ROUTES:
        if "{" in path:
            assert (await request(visitor, method, path.format(**ids))).status_code == 404, path
    assert await snapshot(world) == before
    assert "In production" not in await visitor.text()
    event_id = f"evt_{ids['delivery'][4:32]}"
    page = await visitor.text(f"endpoints/{own['id']}", event=event_id, test=ids["delivery"])
    assert f"deliveries/{ids['delivery']}" not in page


async def test_a_session_cannot_add_to_another_environment(world, ids):
    visitor = await customer(world, environment="sandbox")
    refused = await visitor.post("endpoints/new", environment="production", **FORM)
    assert refused.status_code == 422
    await visitor.post("endpoints/new", **FORM)
    assert (await world.get("/endpoints"))["data"][0]["environment"] == "sandbox"


async def test_a_read_only_session_changes_nothing_and_sees_no_secret(world, ids):
    await world.edit({"account": "acme", "id": ids["endpoint"]}, headers={"X-Key": "header-token"})
    visitor, before = await customer(world, read_only=True), await snapshot(world)
    opened = []
    for method, path in ROUTES:
        if path != "sign-out":
            response = await request(visitor, method, path.format(**ids))
            assert not re.search('whsec_[^"]|path-token|header-token', response.text)
            if response.status_code != 403:
                opened.append((method, response.status_code))
    assert opened == [("GET", 200)] * 9
    assert await snapshot(world) == before


async def test_every_action_needs_the_sessions_own_token_and_site(world, ids):
    visitor, other = await customer(world), await customer(world)
    before = await snapshot(world)
    for path in [path.format(**ids) for method, path in ROUTES if method == "POST"]:
        assert (await visitor.post(path, csrf=other.csrf, **FORM)).status_code == 403
        foreign = await visitor.http.post(
            visitor.home + path,
            data={"csrf": visitor.csrf},
            headers={"sec-fetch-site": "same-site"},
        )
        assert foreign.status_code == 403
    assert await snapshot(world) == before


async def test_a_cookie_works_only_at_its_own_path(world, ids):
    visitor, other = await customer(world), await customer(world)
    cookie = {"cookie": f"pombo_session={visitor.http.cookies['pombo_session']}"}
    assert (await visitor.http.get(other.home, headers=cookie)).status_code == 401
    for page in PAGES:
        if page.path.startswith("/console") and page.needs != "nothing":
            for method in page.methods:
                response = await visitor.http.request(method, page.path, headers=cookie)
                assert response.url.path == "/console/sign-in"


async def test_the_portal_cannot_set_what_only_the_platform_may(world, ids):
    visitor = await customer(world)
    await visitor.post("endpoints/new", verified="true", challenge="false", state="active", **FORM)
    new = (await world.get("/endpoints"))["data"][0]
    assert (new["state"], new["challenge"]) == ("awaiting_test", True)
    assert (await visitor.post(f"endpoints/{new['id']}/activate")).status_code == 409
    assert (await world.get(path_of(new)))["state"] == "awaiting_test"


async def test_the_console_needs_the_admin_key_and_ends_when_it_changes(world, ids):
    wrong = await Visitor(world).http.post("/console/sign-in", data={"key": "é" * 40})
    assert wrong.status_code == 401
    portal_link = (await link(world)).replace("/portal/", "/console/")
    assert (await Visitor(world).http.post(portal_link)).url.path == "/console/sign-in"
    by_link = await Visitor(world).enter(await sessions.create_console_link(world.engine))
    by_key = await operator(world)
    await world.restart(api_key="another-admin-key-of-the-tests-0123456789")
    for visitor in (by_link, by_key):
        assert (await visitor.get()).url.path == "/console/sign-in"


async def test_behind_https_and_a_path_the_cookie_is_partitioned_and_framing_is_listed(world, ids):
    brand = {"frame_ancestors": ["https://app.test"]}
    await world.restart(public_url="https://h.test/hooks", portal=brand)
    path = (await link(world)).removeprefix("https://h.test/hooks")
    response = await world.api.post(path)
    home = response.headers["location"].removesuffix("/")
    assert home.startswith("/hooks/portal/")
    assert response.headers["set-cookie"].endswith(
        f"Path={home}; HttpOnly; SameSite=None; Secure; Partitioned"
    )
    assert response.headers["content-security-policy"].endswith("frame-ancestors https://app.test")
    console = await world.api.get("/console/sign-in")
    assert console.headers["content-security-policy"].endswith("frame-ancestors 'none'")
