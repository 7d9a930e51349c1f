import json

import pytest

from tests.support.destinations import SeaweedFs
from tests.support.destinations.aws import KEY


@pytest.fixture(scope="module")
def store():
    with SeaweedFs() as server:
        yield server


@pytest.mark.parametrize("folder", ["plain", "a b/ç+=&(1)~*", "year=2030/x"])
async def test_an_object_is_named_for_its_event_and_its_metadata_verifies(sending, store, folder):
    endpoint = await sending.endpoint(store.create(folder))
    delivery = await sending.deliver({"name": "Zoë"})
    assert delivery["state"] == "delivered"
    assert store.keys(folder) == [f"{folder}/{delivery['event_id']}.json"]
    [message] = store.read(folder)
    assert message.is_signed(endpoint["secret"])
    assert json.loads(message.body)["data"] == {"name": "Zoë"}


async def test_the_largest_event_arrives_and_its_resend_replaces_it(sending, store):
    endpoint = await sending.endpoint(store.create("large"))
    delivery = await sending.deliver("x" * (2**20 - 2))
    again = await sending.attempted(
        await sending.call("POST", f"/deliveries/{delivery['id']}/resend")
    )
    assert (delivery["state"], again["state"]) == ("delivered", "delivered")
    [message] = store.read("large")
    assert message.is_signed(endpoint["secret"])


@pytest.mark.parametrize(
    ("field", "said"),
    [("access_key_id", "InvalidAccessKeyId"), ("secret_access_key", "SignatureDoesNotMatch")],
)
async def test_a_wrong_key_is_reported_as_such(sending, store, field, said):
    endpoint = await sending.endpoint(store.create("guarded"), s3=KEY | {field: "WRONG"})
    attempt = await sending.test(endpoint)
    assert (attempt["error"], attempt["cause_detail"]) == ("credentials_wrong", said)
    assert store.keys("guarded") == []


async def test_a_url_with_no_bucket_delivers_nothing(sending, store):
    assert (await sending.result(store.create("none"), url=store.url))[0] == "refused"
