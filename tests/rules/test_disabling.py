"""`disable_after`: an endpoint that fails day after day is disabled."""

import pytest

from pombo.domain.times import DAY, HOUR
from pombo.models import NOTICES_ACCOUNT
from tests.support.world import URL

ACTIVE, DISABLED = ("active", None), ("disabled", "failing")


@pytest.fixture
def world_options():
    return {"policies": {"once": {"extends": "standard", "schedule": []}}}


@pytest.fixture
async def endpoint(world):
    await world.account(policy="once")
    world.sender.always(500, URL)
    return await world.endpoint()


async def fail_daily(world, days):
    for _ in range(days):
        await world.publish()
        await world.advance(DAY)


async def test_five_days_of_failures_disable_an_endpoint_with_a_notice(world, endpoint):
    await world.account(policy="standard")
    await world.account(NOTICES_ACCOUNT)
    await world.endpoint("https://h.test/notices", NOTICES_ACCOUNT, event_types=["endpoint.*"])
    await fail_daily(world, 4)
    waiting = await world.deliver()
    await world.advance(DAY - HOUR)
    assert await world.state(endpoint) == ACTIVE
    await world.advance(DAY)
    assert await world.state(endpoint) == DISABLED
    assert await world.ending(waiting) == "endpoint_disabled"
    [notice] = world.sender.to("https://h.test/notices")
    assert b'"state":"disabled","state_reason":"failing"' in notice.request.body


@pytest.mark.parametrize("what", ["a success", "a pause", "a quiet day", "a new URL"])
async def test_the_count_starts_again_after(world, endpoint, what):
    await fail_daily(world, 4)
    if what == "a success":
        world.sender.script(200, url=URL)
        await world.publish()
    elif what == "a pause":
        await world.act(endpoint, "pause")
        await world.act(endpoint, "activate")
    elif what == "a quiet day":
        await world.advance(DAY)
    else:
        world.sender.always(500)
        await world.edit(endpoint, url="https://h.test/new")
    await fail_daily(world, 5)
    assert await world.state(endpoint) == ACTIVE
    await world.publish()
    assert await world.state(endpoint) == DISABLED


async def test_failed_tests_disable_nothing(world, endpoint):
    for _ in range(7):
        await world.act(endpoint, "test")
        await world.advance(DAY)
    assert await world.state(endpoint) == ACTIVE


@pytest.mark.parametrize("policy", ["strict", "simple"])
async def test_the_other_policies_never_disable_for_it(world, endpoint, policy):
    await world.account(policy=policy)
    await fail_daily(world, 7)
    assert await world.state(endpoint) == ACTIVE


async def test_a_name_that_resolves_to_an_unsafe_address_is_retried(world, endpoint):
    await world.account(policy="standard")
    world.sender.script("unsafe_address", 200, url=URL)
    delivery = await world.deliver()
    await world.advance(HOUR)
    assert (await world.ending(delivery), await world.state(endpoint)) == ("delivered", ACTIVE)
