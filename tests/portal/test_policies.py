"""What the pages say follows the account's policy."""

import pytest

from pombo.domain.times import DAY, MINUTE
from tests.portal.visitor import customer
from tests.support.world import URL, sqlite_only

pytestmark = sqlite_only


@pytest.mark.parametrize("policy", ["standard", "strict"])
async def test_the_help_has_the_accounts_own_rules(world, policy):
    await world.account(policy=policy)
    page = await (await customer(world)).text("help")
    for text in ("Nothing is sent, and it is retried", "failing for 5 days", "the rest follow"):
        assert (text in page) == (policy == "standard"), text
    for text in ("pauses the endpoint", "cancels all waiting", "A test also carries a challenge"):
        assert (text in page) == (policy == "strict"), text


async def test_an_edit_asks_only_when_it_would_cancel_something(world):
    await world.account(policy="standard")
    endpoint = await world.endpoint(event_types=["a", "b"])
    world.sender.always(503)
    kept, dropped = await world.deliver("a"), await world.deliver("b")
    visitor, edit = await customer(world), f"endpoints/{endpoint['id']}/edit"

    assert "Changes saved" in (await visitor.post(edit, url=URL, event_types="a, b, c")).text
    question = (await visitor.post(edit, url=URL, event_types="a")).text
    assert "cancels 1 waiting delivery" in question and "The rest keep waiting" in question
    assert "cannot be resent" not in question and "need a new test" not in question
    await visitor.post(edit, url=URL, event_types="a", confirmed="1")
    assert [await world.ending(each) for each in (kept, dropped)] == ["pending", "endpoint_changed"]


async def test_an_endpoint_that_failed_for_days_says_so_and_recovers_them_all(world):
    await world.restart(policies={"daily": {"extends": "standard", "catch_up": False}})
    await world.account(policy="daily")
    endpoint = await world.endpoint()
    world.sender.always(500)
    for _ in range(6):
        await world.publish()
        await world.advance(DAY + MINUTE)
    assert await world.state(endpoint) == ("disabled", "failing")

    visitor, path = await customer(world), f"endpoints/{endpoint['id']}"
    page = await visitor.text(path)
    assert "Every attempt failed for so long" in page and "refused a delivery" not in page
    world.sender.always(200)
    await visitor.post(f"{path}/test-and-activate")
    assert "6 events were queued" in (await visitor.post(f"{path}/recover")).text


@pytest.mark.parametrize(
    "url", ["https://other.test/x", "https://h.test:444/x", "https://h.test./x"]
)
async def test_header_values_must_be_typed_again_for_another_origin(world, url):
    await world.account(policy="standard")
    endpoint = await world.endpoint(headers={"Authorization": "Bearer hidden"})
    visitor, edit = await customer(world), f"endpoints/{endpoint['id']}/edit"

    async def save(url, value):
        header = {"headers_name": "authorization", "headers_value": value}
        page = await visitor.post(edit, url=url, confirmed="1", **header)
        await world.deliver()
        sent = world.sender.sent[-1].request
        return page.text, sent.url, list(sent.headers.values())

    page, *sent = await save(url, "***")
    assert "value again" in page and sent == [URL, ["Bearer hidden"]]
    assert (await save(URL + "/moved", "***"))[1:] == (URL + "/moved", ["Bearer hidden"])
    assert (await save(url, "Bearer typed"))[1:] == (url, ["Bearer typed"])


async def test_a_password_that_was_not_escaped_is_named_as_the_cause(world):
    await world.account()
    page = await (await customer(world)).post("endpoints/new", url="https://user:123#x@h.test/")
    assert "its URL escape" in page.text
