import asyncio
import json

import pytest

from tests.support.destinations import RabbitMq
from tests.support.destinations.rabbitmq import LOGIN
from tests.support.receiver import authority


@pytest.fixture(scope="module")
def broker():
    with RabbitMq() as server:
        yield server


async def test_a_message_is_persistent_and_routed_by_its_type(sending, broker):
    fields = broker.create("orders")
    with broker.channel() as channel:
        channel.queue_bind("orders", "amq.topic", "order.*")
    endpoint = await sending.endpoint(fields, rabbitmq=LOGIN | {"exchange": "amq.topic"})
    delivery = await sending.deliver({"name": "Zoë"})
    assert (delivery["state"], delivery["attempts"][0]["status_code"]) == ("delivered", None)
    with broker.channel() as channel:
        _, said, _ = channel.basic_get("orders")  # Not acknowledged, so it goes back.
    assert (said.delivery_mode, said.content_type) == (2, "application/json")
    assert (said.message_id, said.type) == (delivery["event_id"], "order.paid")
    [message] = broker.read("orders")
    assert message.is_signed(endpoint["secret"])
    assert json.loads(message.body)["data"] == {"name": "Zoë"}


@pytest.mark.parametrize("size", [1, 2**20 - 2])
async def test_an_unroutable_message_is_not_delivered_and_the_next_one_is(sending, broker, size):
    name = f"typed-{size}"
    endpoint = await sending.endpoint(
        broker.create(name), rabbitmq=LOGIN, url=f"amqp://h.test:{broker.port}"
    )
    lost = await sending.deliver("x" * size, type="nobody.listens")
    assert (lost["state"], lost["attempts"][0]["cause_code"]) == ("pending", "unroutable")
    assert (await sending.deliver("x" * size, type=name))["state"] == "delivered"
    [message] = broker.read(name)
    assert message.is_signed(endpoint["secret"])
    assert sending.resolver.lookups == ["h.test"]  # One connection served both.


async def test_attempts_at_once_each_get_their_own_result(sending, broker):
    await sending.endpoint(broker.create("even"), rabbitmq=LOGIN)
    events = [{"type": "odd" if n % 2 else "even", "data": n} for n in range(20)]
    published = await asyncio.gather(*(sending.call("POST", "/events", each) for each in events))
    attempted = [await sending.attempted(each["deliveries"][0]) for each in published]
    assert [each["attempts"][0]["cause_code"] for each in attempted] == [None, "unroutable"] * 10
    assert sorted(json.loads(each.body)["data"] for each in broker.read("even")) == [
        *range(0, 20, 2)
    ]


async def test_a_full_queue_is_tried_again(sending, broker):
    fields = broker.create("full", **{"x-max-length": 1, "x-overflow": "reject-publish"})
    assert await sending.result(fields) == (None, None)
    assert await sending.result(fields) == ("try_again", "not_confirmed")


@pytest.mark.parametrize(
    ("path", "settings", "error", "code"),
    [
        ("", {"password": "wrong"}, "credentials_wrong", "403"),
        ("other", {}, "credentials_wrong", "530"),
        ("%2F", {"exchange": "missing"}, "refused", "404"),
    ],
)
async def test_what_the_broker_refuses_is_explained(sending, broker, path, settings, error, code):
    fields = broker.create("guarded")
    assert await sending.result(fields) == (None, None)  # Its connection must not be borrowed.
    changed = {"url": broker.url + path, "rabbitmq": fields["rabbitmq"] | settings}
    attempt = await sending.test(await sending.endpoint(fields | changed))
    assert (attempt["error"], attempt["cause_detail"]) == (error, code)
    assert attempt["response_excerpt"].startswith(("ACCESS_REFUSED", "NOT_ALLOWED", "NOT_FOUND"))


async def test_a_new_password_does_not_use_the_old_connection(sending, broker):
    endpoint = await sending.endpoint(fields := broker.create("changed"))
    assert (await sending.test(endpoint))["error"] is None
    change = {"rabbitmq": fields["rabbitmq"] | {"password": "wrong"}}
    await sending.call("PATCH", f"/endpoints/{endpoint['id']}", change)
    assert (await sending.test(endpoint))["error"] == "credentials_wrong"


async def test_tls_checks_the_name_and_can_trust_the_endpoints_own_authority(sending, broker):
    fields = broker.create("private") | {"url": f"amqps://h.test:{broker.tls_port}"}
    sending.resolver.hosts["other.test"] = ["127.0.0.1"]
    assert await sending.result(fields) == (None, None)
    assert await sending.result(fields) == (None, None)
    other = f"amqps://other.test:{broker.tls_port}"
    assert await sending.result(fields, url=other) == ("tls_error", "certificate_wrong_name")
    own, wrong = (ca.cert_pem.bytes().decode() for ca in (authority(), type(authority())()))
    assert await sending.result(fields, tls={"ca": own}) == (None, None)
    assert (await sending.result(fields, tls={"ca": wrong}))[0] == "tls_error"
    assert len(broker.read("private")) == 3
