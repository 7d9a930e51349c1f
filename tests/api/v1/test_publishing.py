"""Publishing: the body, routing, idempotency and batches."""

import asyncio
import json

import pytest

from pombo.domain.times import DAY, SECOND
from tests.support.world import URL, A, moment, refusal, sqlite_only

MIB = 1024 * 1024
BATCH = "/v1/events/batch"


@pytest.fixture(autouse=True)
async def account(world):
    await world.account()


async def post_data(world, data):
    return await world.api.post(f"{A}/events", content=b'{"type":"a","data":%b}' % data)


async def matches(world, *arguments, **fields):
    return bool((await world.publish(*arguments, **fields))["deliveries"])


async def test_the_data_goes_out_and_is_shown_byte_for_byte(world):
    await world.account(envelope="none")
    await world.endpoint()
    for data in [
        b'{"z":1,"a":1.10,"n":1e308,"id":9007199254740993}',
        '"😱 ação"'.encode(),
        rb'"\u0000 \ud83d\ude31 \/"',
        b'{ "a" :\r\n\t1 , "a": -0.0E+0 }',
        b"[1e999, 123456789012345678901234567890]",
        b"null",
        b"[" * 200 + b"]" * 200,
        b'"%b"' % (b"x" * (MIB - 2)),
    ]:
        response = await post_data(world, data)
        assert response.status_code == 202, response.text
        assert world.sender.sent[-1].request.body == data
        assert (await world.get(f"/events/{response.json()['id']}"))["body"].encode() == data


@pytest.mark.parametrize(
    ("policy", "keys"),
    [
        ("strict", ["id", "type", "timestamp", "data"]),
        ("simple", ["id", "event_type", "occurred_at", "payload"]),
    ],
)
async def test_each_policy_has_its_envelope_with_the_time_in_utc_microseconds(world, policy, keys):
    await world.account("new", policy=policy)
    await world.endpoint(account="new")
    event = await world.publish("a.b", [1], "new", occurred_at="2020-01-01T00:00:00-03:00")
    values = [event["id"], "a.b", "2020-01-01T03:00:00.000000Z", [1]]
    body = json.loads(world.sender.sent[0].request.body)
    assert list(body.items()) == list(zip(keys, values, strict=True))


async def test_default_times_rise_strictly_even_when_the_clock_goes_back(world):
    events = await world.publish_many(3)
    await world.restart(down_for=-SECOND)
    events.append(await world.publish())
    times = [moment(event["occurred_at"]) for event in events]
    assert times == sorted(set(times))


@sqlite_only
@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        (rb'"\ud800"', 422, "surrogate"),
        (rb'{"\udc00":1}', 422, "surrogate"),
        (b"NaN", 422, "NaN"),
        (b'"caf\xe9"', 422, "UTF-8"),
        (b"[" * 100_000 + b"]" * 100_000, 422, "nested"),
        (b'"%b"' % (b"x" * (MIB - 1)), 413, "1 MiB"),
        (b'"%b"' % (b"x" * 2 * MIB), 413, "1 MiB"),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_bad_data_is_refused_with_its_cause(world, data, status, cause):
    response = await post_data(world, data)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert await world.count("events") == 0


@sqlite_only
async def test_data_at_any_depth_is_either_refused_or_can_be_filtered(world):
    await world.endpoint(filter={"a": [1]})
    for depth in (200, 500, 900, 950, 1000, 1400, 1500, 5000, 9900, 10_000):
        response = await post_data(world, b"[" * depth + b"]" * depth)
        assert response.status_code in (202, 422)


@sqlite_only
async def test_a_body_of_unannounced_length_is_cut_off_at_the_limit(world):
    sent = []

    async def chunks():
        for number in range(100):
            sent.append(number)
            yield b" " * MIB

    assert refusal(await world.api.post(f"{A}/events", content=chunks())) == (413, "too_large")
    assert len(sent) == 2


async def test_an_event_reaches_only_endpoints_of_its_account_and_environment(world):
    await world.account("other")
    await world.endpoint(account="other")
    live, sandbox = await world.endpoint(), await world.endpoint(environment="sandbox")
    assert (await world.deliver())["endpoint_id"] == live["id"]
    assert (await world.deliver(environment="sandbox"))["endpoint_id"] == sandbox["id"]


async def test_event_types_are_names_or_prefixes(world):
    await world.endpoint(event_types=["invoice.*", "user.created"])
    for name in ("invoice.paid", "invoice.line.added", "user.created"):
        assert await matches(world, name)
    for name in ("invoice", "invoices.paid", "user.created.twice", "User.created"):
        assert not await matches(world, name)


async def test_every_path_of_a_filter_must_be_there_and_hold_an_allowed_value(world):
    allowed = ["1", "null", True, 2, None, 2**70]
    endpoint = await world.endpoint(filter={"a.b": allowed, "c": ["\0"]})
    await world.restart()
    assert (await world.get(f"/endpoints/{endpoint['id']}"))["filter"]["a.b"] == allowed
    for value in (*allowed, 2.0, [1, 2]):
        assert await matches(world, data={"a": {"b": value}, "c": "\0"}), value
    for value in (1, "2", "true", False, [1], {}, 2**70 + 1):
        assert not await matches(world, data={"a": {"b": value}, "c": "\0"}), value
    for data in ({"a": {"b": 2}}, {"a": {}, "c": "\0"}, {"a": None, "c": "\0"}, [2], "a"):
        assert not await matches(world, data=data), data


async def test_a_repeated_key_answers_200_with_the_first_event(world):
    await world.endpoint()
    event = {"type": "a", "data": {"n": 1}}
    first = await world.api.post(f"{A}/events", json=event | {"idempotency_key": "chave-é"})
    await world.restart(down_for=29 * DAY)
    headers = {"Idempotency-Key": "chave-é".encode()}
    again = await world.api.post(f"{A}/events", json=event, headers=headers)
    assert (first.status_code, again.status_code) == (202, 200)
    assert again.json()["id"] == first.json()["id"]
    assert [each["state"] for each in again.json()["deliveries"]] == ["delivered"]
    assert len(world.sender.sent) == 1


async def test_a_key_used_for_something_else_is_a_conflict(world):
    await world.publish("a", 1, idempotency_key="k")
    for change in ({"type": "b"}, {"data": 1.0}, {"environment": "sandbox"}):
        event = {"type": "a", "data": 1, "idempotency_key": "k"} | change
        response = await world.api.post(f"{A}/events", json=event)
        assert refusal(response) == (409, "idempotency_conflict")


async def test_a_key_belongs_to_one_account_and_lasts_as_long_as_its_event(world):
    await world.account("other")
    events = [await world.publish(account=each, idempotency_key="k") for each in ("acme", "other")]
    await world.advance(30 * DAY + SECOND)
    events.append(await world.publish("another", idempotency_key="k"))
    assert len({event["id"] for event in events}) == 3


async def test_fifty_publishes_at_once_with_one_key_make_one_event(world):
    await world.endpoint()
    event = {"type": "a", "data": 1, "idempotency_key": "k"}
    posts = [world.api.post(f"{A}/events", json=event) for _ in range(50)]
    responses = await asyncio.gather(*posts)
    assert sorted(each.status_code for each in responses) == [200] * 49 + [202]
    assert {each.json()["id"] for each in responses} == set(world.sender.event_ids)
    assert len(world.sender.sent) == 1


async def test_a_bad_event_in_a_batch_fails_alone_and_results_keep_their_order(world):
    await world.endpoint(URL)
    data = rb'"NaN \ud83d\ude31"'
    good = b'{"account":"acme","type":"a","data":%b,"idempotency_key":"k"}' % data
    cases = [
        (good, None),
        (b'{"account":"nobody","type":"a","data":1}', "not_found"),
        (b'{"account":"acme","type":"a b","data":1}', "invalid_request"),
        (b'{"account":"acme","type":"a","data":1,"environment":"moon"}', "invalid_request"),
        (b'{"account":"acme","type":"a","data":"caf\xe9"}', "invalid_request"),
        (b'{"account":"acme","type":"caf\xe9","data":1}', "invalid_request"),
        (b'{"account":"acme","type":"a","data":"%b"}' % (b"x" * MIB), "too_large"),
        (good.replace(data, b"2"), "idempotency_conflict"),
        (rb'{"account":"acme","type":"a","data":"cut \ud83d"}', "invalid_request"),
        (b'{"account":"acme","type":"a","data":[NaN, -Infinity]}', "invalid_request"),
        (b"7", "invalid_request"),
        (good, None),
    ]
    body = b'{"events":[%b]}' % b",".join(event for event, _ in cases)
    response = await world.api.post(BATCH, content=body)
    results = response.json()["results"]
    assert response.status_code == 202
    assert [each.get("error", {}).get("code") for each in results] == [code for _, code in cases]
    assert world.sender.event_ids == [results[0]["id"]] == [results[-1]["id"]]
    assert world.sender.sent[0].request.body.endswith(data + b"}")


@sqlite_only
async def test_a_batch_past_its_limits_is_refused_whole(world):
    event = {"account": "acme", "type": "a", "data": 1}
    large = event | {"data": "x" * (MIB - 2)}
    for events, limit in (([event] * 1001, "1,000"), ([large] * 10, "10 MiB")):
        response = await world.api.post(BATCH, json={"events": events})
        assert refusal(response) == (413, "too_large")
        assert limit in response.json()["detail"]
    assert await world.count("events") == 0
