"""What the API takes, keeps and shows of each kind, and how the rules treat its outcomes."""

import re
import sys

import msgspec
import pytest
from structlog.testing import capture_logs

from pombo import destinations
from pombo.config import Settings
from pombo.destinations import kinds
from pombo.destinations.senders import Senders
from pombo.domain.outcome import Outcome
from pombo.engine import Engine
from pombo.store import StoreError
from tests.support.destinations.examples import BROKER, EXAMPLES, KEY, LOGIN, QUEUE
from tests.support.world import API_KEY, SECRET_KEY, A, path_of, sqlite_only

KEYS = {"api_key": API_KEY, "secret_key": SECRET_KEY}

every_kind = pytest.mark.parametrize("kind", EXAMPLES)


@pytest.fixture(autouse=True)
async def account(world):
    await world.account(policy="standard")


async def refused(world, fields):
    response = await world.api.post(f"{A}/endpoints", json=fields)
    assert response.status_code == 422
    assert "CANARY" not in response.text
    return response.json()["detail"]


@every_kind
async def test_a_secret_is_encrypted_masked_and_kept_by_its_mask(world, kind):
    made = await world.endpoint(**EXAMPLES[kind])
    shown = await world.edit(made, **{kind: made[kind]})
    assert (shown["kind"], shown[kind]) == (kind, made[kind])
    stored = [await world.sql(f"SELECT * FROM {table}") for table in ("endpoints", "audit")]
    assert "CANARY" not in repr([made, shown, await world.get("/endpoints"), stored])
    await world.restart()
    await world.deliver()
    [secret] = world.sender.sent[0].request.blocks.blocks()[kind].secrets().values()
    assert secret.startswith("CANARY")


@sqlite_only
async def test_a_webhook_shows_no_block_and_cannot_change_its_kind(world):
    made = await world.endpoint()
    assert made["kind"] == "webhook"
    assert not made.keys() & EXAMPLES.keys()
    for change in ({"kind": "sqs"}, {"sqs": KEY}):
        assert (await world.api.patch(path_of(made), json=change)).status_code == 422


@sqlite_only
@every_kind
async def test_a_kind_needs_its_block_a_safe_address_and_tls(world, kind):
    example = EXAMPLES[kind]
    url = example["url"]
    for change, said in [
        ({kind: None}, "needs these settings"),
        ({"headers": {"X-A": "b"}}, "only a webhook"),
        ({"url": url.replace("s://", "://")}, "is not allowed"),
        ({"url": url.replace("h.test", "10.0.0.1")}, "not a public address"),
        ({"url": url.replace("h.test", "u:CANARY@h.test")}, "leave out the login"),
        ({"url": url + "?a=CANARY"}, "the query"),
        ({"url": "arn:aws:sqs:us-east-1:123456789012:orders"}, "give the whole URL, as in"),
        ({"url": "s3://bucket/events"}, "give the whole URL, as in"),
    ]:
        assert said in await refused(world, example | change)
    removal = await world.api.patch(path_of(await world.endpoint(**example)), json={kind: None})
    assert removal.status_code == 422


@sqlite_only
async def test_a_setting_that_the_service_would_refuse_is_named(world):
    in_ireland = "https://sqs.eu-west-1.amazonaws.com/123456789012/orders"
    for kind, change, field in [
        ("sqs", {"url": "https://h.test/orders"}, "url"),
        ("sqs", {"sqs": KEY | {"access_key_id": "a b"}}, "sqs.access_key_id"),
        ("sqs", {"sqs": KEY | {"secret_access_key": " "}}, "sqs.secret_access_key"),
        ("sqs", {"sqs": KEY | {"secret_access_key": "***"}}, "sqs.secret_access_key"),
        ("sqs", {"url": in_ireland, "sqs": KEY | {"region": "us-east-1"}}, "sqs.region"),
        ("s3", {"s3": KEY | {"region": "US East"}}, "s3.region"),
        ("s3", {"url": "https://h.test/bucket/%2e%2e/other"}, "url"),
        ("s3", {"url": "https://h.test/" + "x" * 1000}, "url"),
        ("s3", {"sqs": KEY}, "sqs"),
        ("rabbitmq", {"url": BROKER + "x" * 128}, "url"),
        ("rabbitmq", {"rabbitmq": LOGIN | {"exchange": "ç"}}, "rabbitmq.exchange"),
        ("rabbitmq", {"rabbitmq": LOGIN | {"routing_key": "ç" * 128}}, "rabbitmq.routing_key"),
        ("rabbitmq", {"rabbitmq": LOGIN | {"username": "a\0b"}}, "rabbitmq.username"),
    ]:
        assert f"`{field}`" in await refused(world, EXAMPLES[kind] | change)


@sqlite_only
async def test_a_fifo_queue_cannot_be_added_as_unordered(world):
    fifo = EXAMPLES["sqs"] | {"url": f"{QUEUE}.fifo"}
    answer = await world.api.post(f"{A}/endpoints", json=fifo | {"ordered": False})
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("`ordered`: a FIFO queue")
    assert (await world.endpoint(**fifo))["ordered"]
    assert (await world.endpoint(**EXAMPLES["sqs"], ordered=False))["ordered"] is False


@sqlite_only
async def test_an_endpoint_is_ordered_when_it_is_pointed_at_a_fifo_queue(world):
    made = await world.endpoint(**EXAMPLES["sqs"])
    assert not made["ordered"]
    assert (await world.edit(made, url=f"{QUEUE}.fifo"))["ordered"]
    assert not (await world.edit(made, ordered=False))["ordered"]
    assert not (await world.edit(made, url=f"{QUEUE}.fifo", description="The same"))["ordered"]


@sqlite_only
@pytest.mark.parametrize("policy", ["standard", "strict", "simple"])
@pytest.mark.parametrize(
    ("error", "status"),
    [(None, 200), ("try_again", 503), ("refused", 400), ("credentials_wrong", 401), ("gone", 410)],
)
async def test_a_policy_treats_each_outcome_as_it_does_a_status(world, policy, error, status):
    await world.account(policy=policy)
    # SQS answers 400 to all of these, so its own status must play no part.
    world.sender.script(Outcome(error and 400, error), status)
    results = []
    for event_type, fields in ("a", EXAMPLES["sqs"]), ("b", {}):
        endpoint = await world.endpoint(event_types=[event_type], **fields)
        ending = await world.ending(await world.deliver(event_type))
        results.append((ending, await world.state(endpoint)))
    assert results[0] == results[1]


@sqlite_only
async def test_under_strict_a_test_activates_it_and_a_new_routing_key_needs_another(world):
    await world.account(policy="strict")
    world.sender.always(Outcome())
    made = await world.endpoint(**EXAMPLES["rabbitmq"], verified=False)
    await world.act(made, "test")
    assert not world.sender.sent[0].request.challenge
    assert (await world.act(made, "activate"))["state"] == "active"
    assert (await world.edit(made, rabbitmq=LOGIN | {"password": "new"}))["state"] == "active"
    moved = await world.edit(made, rabbitmq=LOGIN | {"routing_key": "other"})
    assert moved["state"] == "awaiting_test"


@sqlite_only
@pytest.mark.parametrize(
    ("kind", "library", "extra"),
    [("sqs", "botocore", "aws"), ("s3", "botocore", "aws"), ("rabbitmq", "pamqp", "rabbitmq")],
)
async def test_a_missing_extra_says_how_to_install_it(world, monkeypatch, kind, library, extra):
    made = await world.endpoint(**EXAMPLES[kind])
    await world.deliver()
    uninstall(monkeypatch, kind, library)
    how = f"pip install 'pombo[{extra}]'"

    assert how in await refused(world, EXAMPLES[kind])
    assert (await world.edit(made, description="It can still be managed"))["kind"] == kind

    with capture_logs() as logs:
        outcome = await Senders(world.sender).send(world.sender.sent[0].request)
    assert outcome.cause == "kind_not_installed"
    assert how in logs[0]["fix"]

    offered = {"data_dir": f"{world.settings.data_dir}/other", "portal": {"kinds": [kind]}}
    with pytest.raises(StoreError, match=re.escape(how)):
        async with Engine.open(msgspec.convert(offered | KEYS, Settings)):
            pass


def uninstall(monkeypatch, kind, library):
    for name in list(sys.modules):
        if name.startswith((f"pombo.destinations.{kind}", "pombo.destinations.aws")):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] == library:
            monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delattr(destinations, "aws", raising=False)
    monkeypatch.setattr(kinds, "load", kinds.load.__wrapped__)  # Without its cache.
