import pytest

from pombo.domain.times import DAY, MINUTE, SECOND
from tests.portal.visitor import Visitor
from tests.support.world import A, moment, sqlite_only

pytestmark = sqlite_only


@pytest.mark.parametrize(
    ("fields", "life"),
    [({}, 15 * MINUTE), ({"expires_in": "30s"}, 30 * SECOND), ({"expires_in": "7d"}, 7 * DAY)],
)
async def test_a_link_opens_until_its_time_is_up(world, fields, life):
    await world.account()
    early, late = [await world.call("POST", "/portal-links", fields) for _ in range(2)]
    assert moment(early["expires_at"]) == world.now + life
    await world.advance(life - 1)
    await world.purge()
    visitor = await Visitor(world).enter(early["url"])
    await world.advance(1)
    assert (await Visitor(world).http.post(late["url"])).is_client_error
    assert (await visitor.get()).status_code == 200


@pytest.mark.parametrize("expires_in", ["0s", "8d", "900", ""])
async def test_any_other_lifetime_is_refused(world, expires_in):
    await world.account()
    answer = await world.api.post(f"{A}/portal-links", json={"expires_in": expires_in})
    assert answer.status_code == 422 and answer.json()["detail"].startswith("`expires_in`")
