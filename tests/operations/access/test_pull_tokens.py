import time

import httpx
import pytest

from pombo import models
from pombo.receiver import verify
from tests.support.pulling import Consumer, new_consumer, waiting
from tests.support.world import API_KEY, A, path_of, refusal, sqlite_only

UNAUTHORIZED = (401, "unauthorized")


@pytest.fixture
async def consumer(world):
    await world.account(policy="standard")
    return await new_consumer(world.api)


async def test_a_token_opens_one_endpoint_and_nothing_else(world, consumer):
    other = await new_consumer(world.api)
    await world.publish()
    batch = await consumer.fetch()
    assert await other.acknowledge(batch) == [batch[0]["receipt"]]
    token = consumer.token["token"]
    response = await world.api.get(A, headers={"authorization": f"Bearer {token}"})
    assert refusal(response) == UNAUTHORIZED
    of_other_endpoint = other.token["token"][:25] + token[25:]
    for wrong in (API_KEY, "", token[:-1], token.upper(), "pull_" + "0" * 84, of_other_endpoint):
        for action in ("fetch", "acknowledge"):
            response = await Consumer(world.api, None, {"token": wrong}).post(action)
            assert refusal(response) == UNAUTHORIZED


async def test_a_token_is_neither_stored_nor_shown_again(world, consumer):
    tokens = await world.pages(f"{path_of(consumer.endpoint)}/tokens")
    assert tokens == [{name: consumer.token[name] for name in ("id", "name", "created_at")}]
    [(sealed,)] = await world.sql("SELECT credentials FROM endpoints")
    opened = world.engine.vault.open(sealed, consumer.endpoint["id"])
    assert consumer.token["token"][25:] not in f"{opened} {await world.pages('/v1/audit')}"


@pytest.mark.parametrize("what", ["token", "endpoint", "account"])
async def test_a_token_ends_with_itself_its_endpoint_or_its_account(world, consumer, what):
    await world.edit(consumer.endpoint, description="Edited", url=consumer.endpoint["url"])
    await world.act(consumer.endpoint, "secret/rotate")
    assert await consumer.fetch() == []
    endpoint = path_of(consumer.endpoint)
    token = f"{endpoint}/tokens/{consumer.token['id']}"
    await world.call("DELETE", {"token": token, "endpoint": endpoint, "account": A}[what])
    assert refusal(await consumer.post("fetch")) == UNAUTHORIZED
    assert refusal(await world.api.delete(token)) == (404, "not_found")


async def test_a_wait_that_began_before_the_revocation_gets_nothing(world, consumer):
    task = await waiting(world.engine, consumer)
    await world.call("DELETE", f"{path_of(consumer.endpoint)}/tokens/{consumer.token['id']}")
    delivery = await world.deliver()
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        await task
    assert await world.ending(delivery) == "pending"


@sqlite_only
async def test_only_a_pull_endpoint_has_tokens_and_only_so_many(world, consumer):
    for _ in range(models.MAX_TOKENS - 1):
        await world.act(consumer.endpoint, "tokens")
    response = await world.api.post(f"{path_of(consumer.endpoint)}/tokens")
    assert refusal(response) == (409, "token_limit")
    response = await world.api.post(f"{path_of(await world.endpoint())}/tokens")
    assert refusal(response) == (422, "invalid_request")


@sqlite_only
async def test_only_a_pull_endpoint_has_no_url(world, consumer):
    assert consumer.endpoint["url"] == f"pull://{consumer.endpoint['id']}"
    for body in ({}, {"kind": "pull", "url": "https://h.test/"}):
        response = await world.api.post(f"{A}/endpoints", json=body)
        assert response.json()["detail"].startswith("`url`: ")
    for url in ("https://h.test/", "pull://other", ""):
        response = await world.api.patch(path_of(consumer.endpoint), json={"url": url})
        assert refusal(response) == (422, "invalid_request")
    response = await world.api.post(f"{A}/endpoints", json={"url": consumer.endpoint["url"]})
    assert refusal(response) == (422, "invalid_url")


@sqlite_only
@pytest.mark.parametrize("key_type", ["hmac", "ed25519"])
async def test_a_fetched_event_verifies_as_a_webhook_does(world, key_type):
    world.clock.now = time.time_ns() // 1000
    await world.account(policy="standard", svix_headers=True)
    consumer = await new_consumer(world.api, key_type=key_type)
    rotated = await world.act(consumer.endpoint, "secret/rotate")
    await world.api.post(f"{A}/events", content='{"type":"a","data":{"é😀": 1.10 }}'.encode())
    [event] = await consumer.fetch()
    assert event["body"].endswith('{"é😀": 1.10 }}')
    assert event["headers"]["svix-signature"] == event["headers"]["webhook-signature"]
    for secret in (consumer.endpoint["secret"], rotated["secret"]):
        assert verify(event["body"].encode(), event["headers"], secret).id == event["id"]


@sqlite_only
async def test_bad_input_is_refused_and_unknown_receipts_are_named(world, consumer):
    for body in ({"limit": 0}, {"limit": 501}, {"wait_s": 56}, {"wait": 1}):
        assert refusal(await consumer.post("fetch", **body)) == (422, "invalid_request")
    response = await consumer.post("acknowledge", delivered=["x" * 70_000])
    assert refusal(response) == (413, "too_large") and "64 KiB" in response.text
    assert await consumer.acknowledge([{"receipt": "\0 ' 1.1"}]) == ["\0 ' 1.1"]
