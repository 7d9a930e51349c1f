import json

import pytest

from tests.support.destinations import Moto


@pytest.fixture(scope="module")
def moto():
    with Moto(checks_keys=True) as server:
        yield server


async def test_a_message_has_the_body_and_attributes_that_verify(sending, moto):
    endpoint = await sending.endpoint(moto.create("plain"))
    delivery = await sending.deliver({"name": 'Zoë "🕊"\n\\'})
    assert (delivery["state"], delivery["attempts"][0]["status_code"]) == ("delivered", 200)
    [message] = moto.read("plain")
    assert message.is_signed(endpoint["secret"])
    assert json.loads(message.body)["data"] == {"name": 'Zoë "🕊"\n\\'}
    assert message.attributes["webhook-id"] == delivery["event_id"]
    assert message.attributes["pombo-event-type"] == "order.paid"
    assert not endpoint["ordered"]


async def test_characters_that_sqs_forbids_are_escaped_before_signing(sending, moto):
    endpoint = await sending.endpoint(moto.create("escaped"))
    assert (await sending.deliver("a\ufffe\\\uffff"))["state"] == "delivered"
    [message] = moto.read("escaped")
    assert message.is_signed(endpoint["secret"])
    assert message.body.isascii()
    assert json.loads(message.body)["data"] == "a\ufffe\\\uffff"


async def test_a_fifo_queue_gets_events_in_order_and_takes_a_resend(sending, moto):
    assert (await sending.endpoint(moto.create("line.fifo")))["ordered"]
    published = [await sending.call("POST", "/events", {"type": "a", "data": n}) for n in range(5)]
    first = published[0]["deliveries"][0]
    await sending.attempted(first)
    await sending.attempted(await sending.call("POST", f"/deliveries/{first['id']}/resend"))
    assert [json.loads(each.body)["data"] for each in moto.read("line.fifo")] == [0, 1, 2, 3, 4, 0]


async def test_a_test_is_marked_as_one(sending, moto):
    assert await sending.result(moto.create("tested")) == (None, None)
    assert moto.read("tested")[0].attributes["pombo-test"] == "true"


@pytest.mark.parametrize("field", ["access_key_id", "secret_access_key"])
async def test_a_wrong_key_is_reported_as_such(sending, moto, field):
    fields = moto.create("guarded")
    error, _ = await sending.result(fields, sqs=fields["sqs"] | {field: "WRONG"})
    assert (error, moto.read("guarded")) == ("credentials_wrong", [])


async def test_a_deleted_queue_disables_its_endpoint(sending, moto):
    endpoint = await sending.endpoint(moto.create("deleted"))
    moto.client.delete_queue(QueueUrl=endpoint["url"])
    delivery = await sending.deliver(1)
    assert (delivery["reason"], delivery["attempts"][0]["error"]) == ("rejected", "gone")
    assert (await sending.call("GET", f"/endpoints/{endpoint['id']}"))["state"] == "disabled"


async def test_the_limit_counts_the_attributes(sending, moto):
    await sending.endpoint(moto.create("large"))
    assert (await sending.deliver("x" * (2**20 - 500)))["state"] == "delivered"
    [attempt] = (await sending.deliver("x" * (2**20 - 200)))["attempts"]
    assert (attempt["error"], attempt["cause_code"]) == ("refused", "event_too_large")
    assert len(moto.read("large")) == 1
