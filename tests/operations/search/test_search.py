"""Finding an event from what someone knows of it."""

from random import Random

import pytest

from pombo.domain.times import DAY, MINUTE
from pombo.operations.search import finding, scan
from pombo.rules import type_index
from pombo.store.history import deliveries, search
from tests.support.world import A, moment, refusal, sqlite_only, stamp


@pytest.fixture
def world_options():
    return {"default_policy": "standard"}


async def ids(world, path="/events", **query):
    return [event["id"] for event in await world.pages(path, **query)]


async def test_each_filter_finds_its_events_and_filters_combine(world):
    await world.account()
    await world.account("other")
    paid = await world.publish("invoice.paid", tags=["order:1"], idempotency_key="k")
    void = await world.publish("invoice.void", {"note": "x"}, tags=["order:1", "order:2"])
    other = await world.publish("invoice", environment="sandbox", tags=["order:12"])
    await world.publish("invoice.paid", account="other", tags=["order:1"], idempotency_key="k")
    for query, expected in [
        ({"tag": "order:1"}, [void, paid]),
        ({"tag": "order:1", "limit": 1}, [void, paid]),
        ({"tag": "Order:1"}, []),
        ({"type": "invoice"}, [other]),
        ({"type": "invoice.*"}, [void, paid]),
        ({"type": "*", "limit": 2}, [other, void, paid]),
        ({"environment": "sandbox"}, [other]),
        ({"idempotency_key": "k"}, [paid]),
        ({"idempotency_key": "k", "tag": "order:2"}, []),
        ({"idempotency_key": "k", "since": void["created_at"]}, []),
        ({"tag": "order:1", "type": "invoice.paid"}, [paid]),
        ({"tag": "order:1", "until": void["created_at"]}, [paid]),
        ({"tag": "order:1", "contains": "note"}, [void]),
        ({"type": "invoice.*", "until": "9999-12-31T23:59:59-12:00"}, [void, paid]),
    ]:
        assert await ids(world, **query) == [event["id"] for event in expected], query
    await world.advance(31 * DAY)
    for query in ({"tag": "order:1"}, {"type": "*"}, {"idempotency_key": "k"}, {"q": paid["id"]}):
        assert await ids(world, **query) == []


@pytest.mark.parametrize("max_names", [search.MAX_NAMES, 1])
async def test_a_search_by_type_misses_nothing_although_few_events_are_indexed(
    world, monkeypatch, max_names
):
    monkeypatch.setattr(search, "MAX_NAMES", max_names)
    await world.account()
    random, types = Random(1), ["a.x", "a.y", "a", "b", *(f"c.{n}" for n in range(12))]
    batch = [
        {"account": "acme", "type": name, "data": 1, "environment": environment}
        for name in random.choices(types, [200, 20, 3, 40, *[2] * 12], k=700)
        for environment in random.choices(["production", "sandbox"], [9, 1])
    ]
    events = (await world.call("POST", "/v1/events/batch", {"events": batch}))["results"][::-1]
    [(indexed,)] = await world.sql("SELECT count(*) FROM events WHERE type_indexed")
    assert indexed < 200
    for pattern in ("a.x", "a.*", "a", "c.*", "*", "d"):
        for environment in (None, "sandbox"):
            first, last = random.randrange(100), random.randrange(600, 700)
            times = {"until": events[first]["created_at"], "since": events[last]["created_at"]}
            expected = [
                event["id"]
                for event in events[first + 1 : last + 1]
                if event["type"] == pattern
                or (pattern.endswith("*") and event["type"].startswith(pattern[:-1]))
                if environment in (None, event["environment"])
            ]
            more = {"environment": environment} if environment else {}
            assert await ids(world, type=pattern, limit=70, **times, **more) == expected


@sqlite_only
async def test_a_run_of_one_type_adds_one_index_entry_for_each_block(world):
    await world.account()
    await world.publish_many(3 * type_index.BLOCK)
    assert await world.sql("SELECT count(*) FROM events WHERE type_indexed") == [(3,)]


async def test_text_is_found_in_any_case_however_the_body_escapes_it(world):
    await world.account(envelope="none")
    bodies = [r'"S\u00e3o Jo\u00e3o a\/b \"q\""', '"SÃO JOÃO 100%"', '[1e999, "\\n"]']
    found = []
    for body in bodies:
        response = await world.api.post(f"{A}/events", content=f'{{"type":"a","data":{body}}}')
        found.append(response.json()["id"])
    assert await ids(world, contains="são joão") == [found[1], found[0]]
    for text in ("a/b", '"q"'):
        assert await ids(world, contains=text) == [found[0]]
    assert await ids(world, contains="%") == [found[1]]
    await world.call("DELETE", f"/events/{found[1]}")
    assert await ids(world, contains="são joão") == [found[0]]
    await world.advance(8 * DAY)
    assert await ids(world, contains="são joão") == []


@pytest.mark.parametrize(("bound", "amount"), [("_PAGE_EVENTS", 4), ("_PAGE_BYTES", 400)])
async def test_a_page_reads_a_bounded_amount_and_says_how_far_it_got(
    world, monkeypatch, bound, amount
):
    monkeypatch.setattr(finding, bound, amount)
    monkeypatch.setattr(finding, "_STEP_EVENTS", 3)
    monkeypatch.setattr(scan, "_STEP_BYTES", 200)
    await world.account()
    events = await world.publish_many(11)
    page = await world.get("/events", contains='"n":0')
    assert page["data"] == [] and page["next_cursor"]
    looked_at = [e for e in events if moment(e["created_at"]) >= moment(page["searched_to"])]
    assert len(looked_at) == 4
    assert await ids(world, contains='"n":0') == [events[0]["id"]]
    assert await ids(world, contains='"n"', limit=3) == [event["id"] for event in events[::-1]]


async def test_one_box_takes_an_id_a_tag_a_key_or_text(world):
    await world.account()
    await world.account("other")
    await world.endpoint()
    event = await world.publish(data={"order": 1234}, tags=["order:1234"], idempotency_key="key")
    theirs = await world.publish(account="other", tags=["order:1234"])
    delivery_id = event["deliveries"][0]["id"]
    for text, matched in [
        (f" {event['id'].upper()} ", "id"),
        (delivery_id, "id"),
        ("order:1234", "tag"),
        ("key", "idempotency_key"),
        ('"order":1234', "text"),
    ]:
        page = await world.get("/events", q=text)
        assert ([each["id"] for each in page["data"]], page["matched"]) == ([event["id"]], matched)
    assert await ids(world, q=theirs["id"]) == []
    assert await ids(world, q=event["id"], type="other") == []

    anywhere = await world.pages("/v1/events", q="order:1234", limit=1)
    assert [each["account"] for each in anywhere] == ["other", "acme"]
    assert await ids(world, "/v1/events", q=delivery_id) == [event["id"]]
    await world.call("DELETE", "/v1/accounts/other")
    assert await ids(world, "/v1/events", q="order:1234") == [event["id"]]
    await world.call("DELETE", f"/events/{event['id']}")
    assert await ids(world, "/v1/events", q="order:1234") == []


@sqlite_only
@pytest.mark.parametrize("query", ["q=+", "q=a&contains=b", "type=*a", "tag=%00", "cursor=x"])
async def test_a_bad_search_is_refused(world, query):
    await world.account()
    assert refusal(await world.api.get(f"{A}/events?{query}")) == (422, "invalid_request")


@pytest.mark.parametrize("max_merged", [200, 1])
async def test_deliveries_are_listed_by_a_prefix_in_every_state(world, monkeypatch, max_merged):
    monkeypatch.setattr(deliveries, "_MAX_TYPES_MERGED", max_merged)
    await world.account(policy="simple")
    endpoint, start = await world.endpoint(), world.now
    world.sender.script(200, 404, 503, "hold", 503, 200, 200)
    types = ["invoice.a", "invoice.b", "invoice.a", "invoice.c", "invoice.b", "invoices", "order"]
    made = [(await world.deliver(name))["id"] for name in types]
    listed = await world.deliveries(endpoint, event_type="invoice.*", limit=2)
    assert [each["id"] for each in listed] == made[4::-1]
    query = {"event_type": "invoice.*", "state": "pending", "until": stamp(start + MINUTE)}
    assert [each["id"] for each in await world.deliveries(endpoint, **query)] == made[4:1:-2]
