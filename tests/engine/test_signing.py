"""Ed25519 signatures and Svix's headers, from the API's settings to a receiver's check."""

import base64
import time
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec.structs import replace
from standardwebhooks import Webhook

from pombo.destinations.webhook import Sender
from pombo.domain.addresses import Network
from pombo.receiver import InvalidWebhook, verify
from tests.support.receiver import Receiver, reply
from tests.support.sending import request_to, result
from tests.support.world import URL, A, sqlite_only

SEED = bytes(range(32))
PUBLIC = Ed25519PrivateKey.from_private_bytes(SEED).public_key().public_bytes_raw()

pytestmark = sqlite_only


def key(prefix, raw):
    return f"{prefix}_{base64.b64encode(raw).decode()}"


@pytest.fixture
async def receiver():
    async with Receiver() as receiver:
        yield receiver


@pytest.fixture
async def sender():
    sender = Sender(Network(allow=("127.0.0.1",), allow_http=True), max_idle=1)
    yield sender
    await sender.close()


@pytest.fixture
def deliver(world, sender, receiver):
    """Publish an event, and send the engine's request for it to a real receiver."""

    async def deliver(age_s=0):
        await world.publish()
        now = {"timestamp_s": int(time.time()) - age_s, "lease_ends": time.monotonic() + 60}
        await sender.send(replace(world.sender.sent[-1].request, url=receiver.url(), **now))
        return await receiver.next()

    return deliver


def verifies(arrived, secret):
    try:
        return verify(arrived.body, arrived.headers, secret).data == {"n": 1}
    except InvalidWebhook:
        return False


@pytest.mark.parametrize("private", [SEED, SEED + PUBLIC], ids=["seed", "pair"])
async def test_a_signature_is_as_standard_webhooks_specifies(world, deliver, private):
    await world.account()
    endpoint = await world.endpoint(secret=key("whsk", private))
    assert (endpoint["key_type"], endpoint["secret"]) == ("ed25519", key("whpk", PUBLIC))
    arrived = await deliver()
    version, signature = arrived.headers["webhook-signature"].split(",")
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(arrived.headers).encode() + arrived.body
    Ed25519PublicKey.from_public_bytes(PUBLIC).verify(base64.b64decode(signature), signed)
    assert version == "v1a" and verifies(arrived, endpoint["secret"])


async def test_both_keys_sign_during_a_rotation_even_from_one_type_to_the_other(world, deliver):
    await world.account()
    endpoint = await world.endpoint()
    first = (await world.act(endpoint, "secret/rotate", key_type="ed25519"))["secret"]
    second = (await world.act(endpoint, "secret/rotate"))["secret"]
    assert first[:5] == second[:5] == "whpk_" and first != second
    assert (await world.get(f"/endpoints/{endpoint['id']}/secret"))["secret"] == second
    arrived = await deliver()
    assert all(verifies(arrived, secret) for secret in (endpoint["secret"], first, second))
    last = (await world.act(endpoint, "secret/rotate", key_type="hmac", grace="0s"))["secret"]
    arrived = await deliver()
    assert verifies(arrived, last) and not verifies(arrived, second)


async def test_a_public_key_accepts_nothing_altered_stale_or_forged_from_it(world, deliver):
    await world.account()
    public = (await world.endpoint(secret=key("whsk", SEED)))["secret"]
    assert not verifies(await deliver(age_s=600), public)
    assert not verifies(await deliver(age_s=-600), public)
    arrived = await deliver()
    with pytest.raises(InvalidWebhook):
        verify(arrived.body + b" ", arrived.headers, public)
    with pytest.raises(ValueError, match="whpk_"):
        verify(arrived.body, arrived.headers, key("whsk", SEED))
    forged = Webhook(PUBLIC).sign(arrived.headers["webhook-id"], datetime.now(UTC), arrived.body)
    genuine = arrived.headers
    for name, value in [
        *[("webhook-signature", text) for text in (forged, "", "v1a,", "v1a,é", "v1a,A")],
        *[("webhook-timestamp", text) for text in ("", "nan", "soon")],
        ("webhook-id", "evt_other"),
    ]:
        arrived.headers = genuine | {name: value}
        assert not verifies(arrived, public), value


async def test_a_receiver_with_the_public_key_meets_the_challenge(database, sender, receiver):
    async def answer(request, writer):
        webhook = verify(request.body, request.headers, key("whpk", PUBLIC))
        writer.write(reply(headers=webhook.response_headers))

    receiver.script(answer)
    request = request_to(receiver.url(), secrets=[key("whsk", SEED)], challenge=True)
    assert result(await sender.send(request)) == (200, None)
    assert result(await sender.send(request)) == (200, "challenge_mismatch")


async def test_a_key_that_cannot_sign_is_refused(world):
    await world.account()
    for fields, words in [
        ({"secret": key("whpk", PUBLIC)}, "can only verify"),
        ({"secret": key("whsk", SEED + SEED)}, "32-byte seed"),
        ({"secret": key("whsk", SEED[1:])}, "32-byte seed"),
        ({"secret": "whsk_é"}, "32-byte seed"),
        ({"secret": key("whsec", SEED), "key_type": "ed25519"}, "other type"),
    ]:
        answer = await world.api.post(f"{A}/endpoints", json={"url": URL} | fields)
        assert answer.status_code == 422 and words in answer.json()["detail"]


async def test_svix_headers_are_copies_that_no_custom_header_replaces(world, deliver):
    await world.account()
    await world.endpoint(headers={"Svix-Id": "custom"})
    assert "svix-signature" not in (await deliver()).headers
    assert (await world.account(svix_headers=True))["svix_headers"] is True
    arrived = await deliver()
    for name in ("id", "timestamp", "signature"):
        assert arrived.headers[f"svix-{name}"] == arrived.headers[f"webhook-{name}"]
    assert "custom" not in arrived.head
