"""What is kept, for how long, and how."""

import asyncio
from pathlib import Path

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE, SECOND
from pombo.engine import retention
from tests.support.world import HOLD, A, moment, path_of, refusal, sqlite_only

OWNED = ["events", "bodies", "deliveries", "attempts", "endpoints", "endpoint_log", "hours"]
TALKATIVE = Outcome(503, excerpt=b"EXCERPT-CANARY")


@pytest.fixture
async def endpoint(world):
    await world.account()
    return await world.endpoint()


async def kept(world, delivery):
    body = (await world.get(f"/events/{delivery['event_id']}"))["body"]
    excerpt = (await world.delivery(delivery))["attempts"][0]["response_excerpt"]
    return body is not None, excerpt is not None


async def purge(world):
    await world.advance(MINUTE)  # On a shared database, deleting lags by some seconds.
    await world.purge()


async def on_disk(world):
    """With the database closed, so that its log has been folded in."""
    await world.crash()
    files = b"".join(path.read_bytes() for path in Path(world.settings.data_dir).iterdir())
    await world.open()
    return files


async def test_bodies_and_excerpts_go_on_day_7(world, endpoint):
    world.sender.script(TALKATIVE)
    event = await world.publish()
    [delivery] = event["deliveries"]
    await world.advance(moment(event["created_at"]) + 7 * DAY - 1 - world.now)
    await world.purge()
    assert await kept(world, delivery) == (True, True)
    await world.advance(1)
    assert await kept(world, delivery) == (False, False)
    assert refusal(await world.api.post(f"{A}/deliveries/{delivery['id']}/resend"))[1] == (
        "body_expired"
    )
    await purge(world)
    assert await world.count("bodies") == 0
    assert await world.sql("SELECT excerpt FROM attempts") == [(None,), (None,)]


async def test_history_goes_on_day_30_counted_from_the_publish(world, endpoint):
    event = await world.publish()
    await world.advance(6 * DAY)
    resent = await world.call("POST", f"/deliveries/{event['deliveries'][0]['id']}/resend")
    await world.advance(moment(event["created_at"]) + 30 * DAY - 1 - world.now)
    await world.purge()
    assert len(await world.deliveries(endpoint)) == 2
    await world.advance(1)
    assert await world.deliveries(endpoint) == await world.pages("/events") == []
    for path in (f"events/{event['id']}", f"deliveries/{resent['id']}"):
        assert (await world.api.get(f"{A}/{path}")).status_code == 404
    await purge(world)
    assert [await world.count(table) for table in OWNED[:4]] == [0, 0, 0, 0]


async def test_a_removed_endpoint_loses_its_secrets_at_once_and_the_rest_on_day_30(world, endpoint):
    await world.call("DELETE", path_of(endpoint))
    assert await world.sql("SELECT origin, credentials FROM endpoints") == [
        ("https://h.test", None)
    ]
    await world.advance(30 * DAY - SECOND)
    await world.purge()
    assert await world.deliveries(endpoint) == []
    await purge(world)
    assert await world.count("endpoints") == 0


async def test_deleting_is_done_in_small_batches(world):
    await world.account()
    await world.publish_many(1000)
    await world.advance(31 * DAY)
    assert await retention.purge(world.engine)
    assert 0 < await world.count("events") < 1000
    await world.purge()
    assert await world.count("events") == 0


@pytest.mark.parametrize("account_deleted", [False, True])
async def test_a_batch_is_small_in_bytes_too(world, account_deleted):
    await world.account()
    for _ in range(12):
        await world.publish(data="x" * 1_000_000)
    await (world.api.delete(A) if account_deleted else world.advance(8 * DAY))
    assert await retention.purge(world.engine)
    assert 0 < await world.count("bodies") < 12
    await world.purge()
    assert await world.count("bodies") == 0


async def test_an_endpoints_log_and_hourly_counts_go_on_day_30(world, endpoint):
    for _ in range(3):
        await world.publish()
        await world.act(endpoint, "secret/rotate")
        await world.advance(HOUR)
    await world.advance(30 * DAY - 3 * HOUR)
    await purge(world)
    assert (await world.count("endpoint_log"), await world.count("hours")) == (2, 1)


async def test_a_shorter_retention_ends_deliveries_before_deleting_them(world, endpoint):
    await world.act(endpoint, "pause")
    delivery = await world.deliver()
    await world.restart(down_for=2 * HOUR, retention={"bodies": "1h", "history": "1d"})
    await world.purge()
    assert await world.ending(delivery) == "expired"
    assert (await world.count("bodies"), (await world.get())["usage"]["backlog"]) == (0, 0)


async def test_a_body_past_a_shortened_retention_is_never_sent(world, endpoint):
    await world.act(endpoint, "pause")
    delivery = await world.deliver()
    await world.restart(down_for=2 * HOUR, retention={"bodies": "1h"})
    await world.act(endpoint, "activate")
    assert (await world.ending(delivery), world.sender.sent) == ("expired", [])


async def test_an_event_is_not_deleted_under_an_attempt_in_flight(world, endpoint):
    await world.restart(retention={"bodies": "1s", "history": "1s"})
    world.sender.script(HOLD)
    await world.publish()
    await world.advance(12 * SECOND)
    await world.purge()
    await world.release(TALKATIVE)
    await purge(world)
    assert [await world.count(table) for table in OWNED[:4]] == [0, 0, 0, 0]


async def test_deleting_an_event_erases_it_and_cancels_what_is_pending(world, endpoint):
    await world.endpoint()
    world.sender.script(TALKATIVE, HOLD)
    event = await world.publish()
    assert (await world.api.delete(f"{A}/events/{event['id']}")).status_code == 204
    await world.release(TALKATIVE)
    await world.advance(DAY)
    for delivery in event["deliveries"]:
        assert await world.ending(delivery) == "event_deleted"
        assert await kept(world, delivery) == (False, False)
    assert await world.sql("SELECT excerpt FROM attempts") == [(None,), (None,)]
    assert (await world.count("bodies"), len(world.sender.sent)) == (0, 2)


async def test_a_deleted_event_is_not_repeated_after_a_crash(world, endpoint):
    world.sender.script(HOLD)
    delivery = await world.deliver()
    await world.restart()
    await world.call("DELETE", f"/events/{delivery['event_id']}")
    await world.advance(MINUTE)
    assert (await world.ending(delivery), len(world.sender.sent)) == ("event_deleted", 1)


async def test_a_deleted_account_is_gone_at_once_and_its_id_starts_empty(world, endpoint):
    world.sender.script(503, HOLD)
    event = await world.publish(idempotency_key="k")
    await world.publish_many(450)
    assert (await world.api.delete(A)).status_code == 204
    assert await world.sql("SELECT credentials FROM endpoints") == [(None,)]
    owned = [path_of(endpoint), f"{path_of(endpoint)}/deliveries", f"{A}/events/{event['id']}"]
    owned.append(f"{A}/deliveries/{event['deliveries'][0]['id']}")
    for path in (A, *owned):
        assert (await world.api.get(path)).status_code == 404
    for path in ("/v1/accounts", "/v1/endpoints", "/v1/attempts"):
        assert await world.pages(path) == []

    assert (await world.account())["usage"] == {"backlog": 0, "attempts_today": 0}
    await world.release(503)
    await world.advance(DAY)
    for path in owned:
        assert (await world.api.get(path)).status_code == 404
    fresh = await world.publish(idempotency_key="k")
    await world.purge()
    assert [await world.count(table) for table in OWNED] == [1, 1, 0, 0, 0, 0, 0]
    assert [each["id"] for each in await world.pages("/events")] == [fresh["id"]]
    assert (await world.count("accounts"), len(world.sender.sent)) == (1, 2)


@sqlite_only
async def test_secrets_headers_and_urls_cannot_be_read_from_the_files(world):
    await world.account()
    url, headers = "https://CANARY:CANARY@h.test/CANARY?t=CANARY", {"X-CANARY": "CANARY"}
    endpoint = await world.endpoint(url, headers=headers)
    rotated = await world.act(endpoint, "secret/rotate")
    world.sender.script(410)
    await world.publish(data="plain to see")
    await world.edit(endpoint, url=url + "2")
    files = await on_disk(world)
    assert b"plain to see" in files
    for hidden in ("CANARY", endpoint["secret"][6:], rotated["secret"][6:]):
        assert hidden.encode() not in files


@sqlite_only
async def test_a_deleted_events_bytes_leave_the_files(world, endpoint):
    world.sender.script(TALKATIVE)
    event = await world.publish(data="CANARY" * 5000)
    assert b"EXCERPT-CANARY" in await on_disk(world)
    await world.call("DELETE", f"/events/{event['id']}")
    assert b"CANARY" not in await on_disk(world)


async def test_deleting_keeps_pace_with_a_busy_node_and_races_on_a_quiet_one(world, monkeypatch):
    inbox, busy, batches_at, done = world.engine.inbox, True, [], asyncio.Event()

    async def purge(_):
        nonlocal busy
        batches_at.append(inbox.events_taken)
        busy = len(batches_at) < 5
        if len(batches_at) == 8:
            done.set()
        return True

    async def publishers():
        while True:
            inbox.events_taken += 10 * busy
            await asyncio.sleep(0.001)

    monkeypatch.setattr(retention, "purge", purge)
    monkeypatch.setattr(retention, "_BUSY_EVENTS", 1)
    monkeypatch.setattr(retention, "_PAUSE_S", 0)
    monkeypatch.setattr(retention, "_SHARED_PAUSE_S", 0)
    tasks = [asyncio.create_task(work) for work in (publishers(), retention.run(world.engine))]
    await done.wait()
    for task in tasks:
        task.cancel()
    monkeypatch.undo()
    assert 4 * 380 <= batches_at[4] < 5 * 400
    assert batches_at[4] == batches_at[7]
