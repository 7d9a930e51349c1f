"""The pages of the audit log and of holds."""

import pytest

from tests.portal.visitor import Visitor, customer, operator
from tests.support.world import sqlite_only


@pytest.fixture
async def endpoint(world):
    await world.account(policy="standard")
    return await world.endpoint()


async def newest(world):
    entry = (await world.get("/v1/audit"))["data"][0]
    return entry["action"], entry["via"], entry["actor"]


async def test_a_customers_change_names_the_actor_that_the_platform_gave(world, endpoint):
    visitor, page = await customer(world, actor="<ana@acme.test>"), f"endpoints/{endpoint['id']}"
    assert await newest(world) == ("session.started", "portal", "<ana@acme.test>")
    await visitor.post(f"{page}/pause")
    assert await newest(world) == ("endpoint.paused", "portal", "<ana@acme.test>")
    for text in (await visitor.text(page), await visitor.text("activity")):
        assert "&lt;ana@acme.test&gt;" in text
        assert "The platform" in text


@sqlite_only
async def test_a_portal_opened_from_the_console_acts_as_the_console(world, endpoint):
    opening = await (await operator(world)).post("portal", id="acme")
    visitor = await Visitor(world).enter(opening.url)
    await visitor.post(f"endpoints/{endpoint['id']}/secret")
    assert await newest(world) == ("secret.revealed", "console", None)


async def test_a_customer_sees_only_their_own_accounts_and_environments_entries(world, endpoint):
    await world.account("other")
    foreign = await world.endpoint(account="other")
    sandbox = await world.endpoint(environment="sandbox")
    await world.call("PUT", "/hold", {"reason": "suspected fraud"})
    everything = await customer(world, actor="production-user")
    limited = await customer(world, environment="sandbox", read_only=True)

    text = await everything.text("activity", account="other")
    assert [each["id"] in text for each in (endpoint, sandbox, foreign)] == [True, True, False]
    assert "fraud" not in text
    text = await limited.text("activity", environment="production")
    assert [each["id"] in text for each in (endpoint, sandbox, foreign)] == [False, True, False]
    assert "production-user" not in text
    assert "No entries found" in await limited.text("activity", target=endpoint["id"])


async def test_a_new_account_sees_nothing_of_a_deleted_one_with_its_id(world, endpoint):
    await world.call("DELETE", "")
    await world.account()
    visitor = await customer(world)
    for _ in range(2):
        assert (await visitor.text("activity")).count("<strong>") == 3  # Created, link, sign-in.
        await world.purge()


@sqlite_only
async def test_the_console_filters_the_log_and_says_when_a_filter_is_wrong(world, endpoint):
    visitor = await operator(world)
    text = await visitor.text("audit", action="endpoint.created", account=" acme ", lang="pt-BR")
    assert text.count("<strong>") == 1
    assert "<strong>Endpoint adicionado" in text
    wrong = await visitor.get("audit", account="no spaces")
    assert (wrong.status_code, 'role="alert"' in wrong.text) == (422, True)


@sqlite_only
@pytest.mark.parametrize("page", ["hold", "hold?account=acme"])
async def test_a_hold_is_placed_shown_and_lifted_in_the_console(world, endpoint, page):
    console, portal = await operator(world), await customer(world)
    await console.post(page, reason="<incident>")
    delivery = await world.deliver()
    assert "&lt;incident&gt;" in await console.text("hold")
    assert "sending is on hold" in await console.text("account", id="acme")
    refused = await portal.post(f"endpoints/{endpoint['id']}/test")
    assert "has put sending on hold" in refused.text
    assert "no test can be sent" in refused.text

    await console.post(page, lift="1")
    assert await newest(world) == ("hold.lifted", "console", None)
    assert await world.ending(delivery) == "delivered"
    assert "on hold" not in await portal.text()
