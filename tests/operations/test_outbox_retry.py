"""Publishing a row that was set aside, once its cause is mended."""

import asyncio

from pombo.domain.times import DAY
from tests.support.outbox import REJECTS, bodies, insert, postgres_only
from tests.support.world import refusal

pytestmark = postgres_only


async def set_aside(world, connect, data="1", **columns):
    await insert(await connect(), data, **columns)
    await world.settle()
    return f"{REJECTS}/{(await world.pages(REJECTS))[0]['id']}/retry"


async def test_a_row_keeps_all_its_columns_and_is_published_once(world, connect):
    columns = {"environment": "sandbox", "idempotency_key": "k", "tags": '["order:1"]'}
    retry = await set_aside(
        world, connect, account="late", occurred_at="2029-05-01T10:00:00Z", **columns
    )
    assert refusal(await world.api.post(retry))[0] == 404
    await world.account("late", policy="simple", envelope="none")
    await world.endpoint(account="late", environment="sandbox")
    answers = await asyncio.gather(world.api.post(retry), world.api.post(retry))
    assert sorted(answer.status_code for answer in answers) == [200, 404]
    [event] = await world.pages("/v1/accounts/late/events")
    assert (event["environment"], event["idempotency_key"]) == ("sandbox", "k")
    assert (event["occurred_at"], event["tags"]) == ("2029-05-01T10:00:00Z", ["order:1"])
    assert await bodies(world) == ["1"]
    assert await world.pages(REJECTS) == []


async def test_a_row_that_is_refused_again_stays(world, connect):
    await world.publish(idempotency_key="k")
    await world.call("PUT", "/v1/event-types/checked", {"schema": False, "enforce": True})
    for columns in [
        {"idempotency_key": "k"},
        {"type": "checked"},
        {"account": "pombo:notices"},
        {"data": "not JSON"},
    ]:
        retry = await set_aside(world, connect, **columns)
        before = await world.pages(REJECTS)
        assert (await world.api.post(retry)).json()["code"] == before[0]["code"]
        assert await world.pages(REJECTS) == before


async def test_a_row_that_is_not_wholly_known_is_not_guessed_at(world, connect):
    from_the_first_version = await set_aside(world, connect, account="late")
    async with world.engine.store.write() as tx:
        await tx.run_script("UPDATE outbox_rejects SET optional_columns = NULL")
    expiring = await set_aside(world, connect, account="late")
    await world.account("late")
    assert (await world.api.post(from_the_first_version)).json()["code"] == "body_expired"
    await world.advance(8 * DAY)
    assert (await world.api.post(expiring)).json()["code"] == "body_expired"
    await world.purge()
    assert await world.sql("SELECT optional_columns FROM outbox_rejects") == [(None,), (None,)]
