import pytest

from pombo.domain.times import HOUR
from tests.portal.visitor import Visitor
from tests.support.world import URL, sqlite_only

ACCESS = "/auth/app-portal-access/acme"


async def enter(world, svix, **fields):
    return await Visitor(world).enter((await svix("POST", ACCESS, fields))["url"])


@sqlite_only
async def test_the_token_opens_the_portal_and_nothing_else(world, svix):
    access = await svix("POST", ACCESS, {})
    token = access["token"]
    for request in (("GET", ""), ("GET", "endpoint"), ("POST", ACCESS, {})):
        assert await svix.refused(*request, token=token) == (401, "authentication_failed")
    as_key = await world.api.get("/v1/accounts/acme", headers={"authorization": f"Bearer {token}"})
    assert as_key.status_code == 401
    console = await Visitor(world).http.post(f"/console/link/{token}")
    assert console.url.path == "/console/sign-in"
    assert access["url"].endswith(f"/portal/link/{token}")
    assert "Acme" in await (await Visitor(world).enter(access["url"])).text()


async def test_logging_out_ends_that_link_or_its_session_and_no_other(world, svix):
    unused, used = [await svix("POST", ACCESS, {}) for _ in range(2)]
    visitor, other = await Visitor(world).enter(used["url"]), await enter(world, svix)
    for access in (unused, used):
        await svix("POST", "/auth/logout", token=access["token"])
        assert (await svix.refused("POST", "/auth/logout", token=access["token"]))[0] == 401
    assert (await Visitor(world).http.post(unused["url"])).is_client_error
    assert (await visitor.get()).is_client_error
    assert (await other.get()).status_code == 200
    ended = await world.pages("/v1/audit", action="session.ended")
    assert [(each["account"], each["via"]) for each in ended] == [("acme", "portal")] * 2


@sqlite_only
async def test_the_expiry_ends_the_session_too(world, svix):
    visitor = await enter(world, svix, expiry=3600)
    await world.advance(HOUR - 1)
    assert (await visitor.get()).status_code == 200
    await world.advance(1)
    assert (await visitor.get()).is_client_error


@sqlite_only
@pytest.mark.parametrize(
    ("fields", "can_add"),
    [
        ({}, True),
        ({"capabilities": ["ViewBase", "ManageEndpoint", "CreateAttempts"]}, True),
        ({"readOnly": True}, False),
        ({"capabilities": ["ViewBase"]}, False),
    ],
)
async def test_a_session_is_whole_or_read_only(world, svix, fields, can_add):
    await (await enter(world, svix, **fields)).post("endpoints/new", url=URL)
    assert await world.count("endpoints") == can_add


@sqlite_only
async def test_a_session_that_would_be_wider_than_asked_is_refused(svix):
    for capabilities in ([], ["ViewBase", "CreateAttempts"], ["ViewBase", "ManageEndpoint"]):
        refusal = await svix.refused("POST", ACCESS, {"capabilities": capabilities})
        assert refusal == (422, "body.capabilities")


@sqlite_only
async def test_a_feature_flag_reveals_the_types_that_have_it(world, svix):
    await svix("PUT", "/event-type/plain.type", {"description": ""})
    await svix("PUT", "/event-type/beta.type", {"description": "", "featureFlag": "beta"})
    for flags in ([], ["other"], ["other", "beta"]):
        visitor = await enter(world, svix, featureFlags=flags)
        for page in ("event-types", "endpoints/new"):
            text = await visitor.text(page)
            assert ("plain.type" in text, "beta.type" in text) == (True, "beta" in flags)


@sqlite_only
async def test_only_a_session_with_its_flag_can_send_the_example_of_a_type(world, svix):
    await world.call("PUT", "/v1/event-types/beta.type", {"example": {"plan": "unannounced"}})
    await svix("PATCH", "/event-type/beta.type", {"featureFlag": "beta"})
    path = f"endpoints/{(await world.endpoint())['id']}/example"
    for flags, status, sent in (([], 404, 0), (["beta"], 200, 1)):
        visitor = await enter(world, svix, featureFlags=flags)
        answer = await visitor.post(path, type="beta.type")
        assert (answer.status_code, await world.count("events")) == (status, sent)


@sqlite_only
async def test_access_can_bring_its_application(svix):
    await svix("POST", "/auth/app-portal-access/new", {"application": {"name": "N", "uid": "new"}})
    assert (await svix("GET", "/app/new"))["name"] == "N"
