import asyncio

import pytest

from pombo.domain.times import DAY, HOUR, SECOND
from pombo.operations.svix import messages
from pombo.store.svix import scanning
from tests.support.world import URL, sqlite_only

MESSAGE = {"eventType": "a", "payload": {}}


async def test_an_event_id_is_taken_once_in_each_application(world, svix):
    sent = await svix.message(eventId="inv-1")
    assert await svix.refused("POST", "msg", MESSAGE | {"eventId": "inv-1"}) == (409, "conflict")
    assert await svix("GET", "msg/inv-1") == await svix("GET", f"msg/{sent['id']}") == sent
    await svix.app("other")
    assert await svix.refused("GET", f"/app/other/msg/{sent['id']}") == (404, "not_found")
    await svix.message("other", eventId="inv-1")
    await world.advance(31 * DAY)
    assert (await svix.message(eventId="inv-1"))["id"] != sent["id"]


async def test_of_one_event_id_in_one_turn_only_the_first_is_taken(svix):
    body = MESSAGE | {"eventId": "inv-1"}
    answers = await asyncio.gather(*(svix.send("POST", "msg", body) for _ in range(3)))
    assert sorted(answer.status_code for answer in answers) == [202, 409, 409]


async def test_a_retry_gets_the_first_answer_for_twelve_hours(world, svix):
    await svix.endpoint()
    sent = await svix.message(key="k", eventId="inv-1")
    assert await svix.message(key="k", eventId="inv-1") == sent
    assert await svix.message(key="k", payload={"n": 2}) == sent
    await world.advance(12 * HOUR + SECOND)
    later = await svix.message(key="k")
    assert await svix.message(key="k") == later
    assert await svix.message(key="k" * 999) == await svix.message(key="k" * 999)
    assert world.sender.event_ids[:2] == [sent["id"], later["id"]] and len(world.sender.sent) == 3


@sqlite_only
async def test_a_publish_key_cannot_read_a_payload_by_repeating_its_key(world, svix):
    await svix.message(key="k", payload={"card": "4242"})
    token = (await world.call("POST", "/v1/keys", {"name": "p", "scope": "publish"}))["key"]
    assert (await svix("POST", "msg", MESSAGE, key="k", token=token))["payload"] == {}


async def test_a_message_can_bring_its_application(svix):
    for _ in range(2):
        await svix.message("new", application={"name": "New", "uid": "new"})
    assert len(await svix.all("/app/new/msg")) == 2
    body = MESSAGE | {"application": {"name": "New", "uid": "another"}}
    assert await svix.refused("POST", "/app/newer/msg", body) == (422, "body.application.uid")


@sqlite_only
async def test_a_raw_payload_is_sent_byte_for_byte(world, svix):
    await svix.endpoint()
    raw = {"rawPayload": ' [1.10, "ç"]\n', "headers": {"content-type": "application/json"}}
    await svix.message(
        payload={}, transformationsParams=raw, payloadRetentionPeriod=90, deliverAt=None
    )
    assert world.sender.sent[0].request.body == raw["rawPayload"].encode()


@sqlite_only
async def test_a_payload_is_required_and_may_be_called_data(svix):
    assert (await svix("POST", "msg", {"eventType": "a", "data": {"n": 2}}))["payload"] == {"n": 2}
    assert await svix.refused("POST", "msg", {"eventType": "a"}) == (422, "body.payload")


@sqlite_only
async def test_what_pombo_lacks_is_refused_and_not_dropped(world, svix):
    for field, value in (
        ("deliverAt", "2030-01-08T00:00:00Z"),
        ("payloadRetentionPeriod", 5),
        ("payloadRetentionHours", 1),
        ("transformationsParams", {"rawPayload": "<xml/>"}),
        ("transformationsParams", {"rawPayload": 5}),
        ("transformationsParams", {"rawPayload": "{}", "headers": {"content-type": "text/plain"}}),
        ("transformationsParams", {"mine": 1}),
        ("payload", [1]),
    ):
        status, place = await svix.refused("POST", "msg", MESSAGE | {field: value})
        assert (status, place.split(".")[1]) == (422, field)
    for path, body, field, value in (
        ("endpoint", {"url": URL}, "channelsQuery", "a"),
        ("/event-type", {"name": "a", "description": ""}, "featureFlagsQuery", "a"),
        ("/event-type", {"name": "a", "description": ""}, "descriptionTranslations", {"pt": "a"}),
    ):
        assert await svix.refused("POST", path, body | {field: value}) == (422, f"body.{field}")
    assert [await world.count(table) for table in ("events", "endpoints", "event_types")] == [0] * 3


async def test_content_can_be_left_out_and_expunged(svix):
    sent = await svix("POST", "msg", MESSAGE | {"payload": {"n": 1}}, with_content="false")
    assert sent["payload"] == {}
    assert await svix.all("msg", "payload", with_content="false") == [{}]
    assert await svix.all("msg", "payload") == [{"n": 1}]
    await svix("DELETE", f"msg/{sent['id']}/content")
    assert await svix.all("msg", "payload") == [{"expired": True}]


@pytest.mark.parametrize("examined", [2, 2000])
async def test_filters_find_the_same_however_few_rows_a_page_examines(svix, monkeypatch, examined):
    monkeypatch.setattr(scanning, "MAX_EXAMINED", examined)
    await svix.endpoint()
    sent = [
        await svix.message(
            eventType="abc"[n % 3], channels=["eu_1" if n % 5 else "eu", "x"], tags=[f"t{n % 4}"]
        )
        for n in range(12)
    ]
    for query, wanted in (
        ({}, range(12)),
        ({"channel": "eu"}, [0, 5, 10]),
        ({"channel": "EU"}, []),
        ({"tag": "t3"}, [3, 7, 11]),
        ({"event_types": "c"}, [2, 5, 8, 11]),
        ({"event_types": "a,c", "channel": "eu"}, [0, 5]),
        ({"event_types[]": ["b", "z"], "tag": "t3"}, [7]),
    ):
        ids = [sent[n]["id"] for n in reversed(wanted)]
        assert await svix.all("msg", limit=2, **query) == ids
        assert await svix.all("endpoint/main/msg", limit=2, **query) == ids
        assert await svix.all("attempt/endpoint/main", "msgId", limit=2, **query) == ids
    between = {"after": sent[2]["timestamp"], "before": sent[5]["timestamp"]}
    for path in ("msg", "endpoint/main/msg"):
        assert await svix.all(path, limit=1, **between) == [sent[4]["id"], sent[3]["id"]]


async def test_after_alone_gives_the_oldest_and_leads_to_newer_ones(svix):
    sent = [await svix.message() for _ in range(5)]
    ids = [each["id"] for each in sent]
    page = await svix("GET", "msg", after=sent[0]["timestamp"], limit=2)
    assert ([each["id"] for each in page["data"]], page["done"]) == ([ids[2], ids[1]], False)
    newer = await svix("GET", "msg", iterator=page["prevIterator"], limit=2)
    assert ([each["id"] for each in newer["data"]], newer["done"]) == ([ids[4], ids[3]], True)
    assert await svix.all("msg", iterator=ids[2]) == [ids[1], ids[0]]
    assert await svix.all("msg", iterator=f"-{ids[2]}") == [ids[4], ids[3]]


@sqlite_only
async def test_a_page_of_large_payloads_is_cut_short(svix, monkeypatch):
    monkeypatch.setattr(messages, "_MAX_PAGE_BYTES", 10)
    await svix.endpoint()
    ids = [(await svix.message())["id"] for _ in range(5)][::-1]
    assert len((await svix("GET", "msg"))["data"]) == 2
    assert await svix.all("msg") == await svix.all("endpoint/main/msg") == ids
    assert [
        each["id"] for each in await svix.all("attempt/endpoint/main", "msg", with_msg=True)
    ] == ids
