"""A signature scheme that endpoints use, but that a node's configuration lacks."""

import pytest

from pombo.store import StoreError
from tests.support.world import A, World, path_of, refusal

SCHEMES = {"old": {"header": "X-Signature"}}
SIGNATURE = {"scheme": "old", "key": "a key"}


@pytest.fixture
def world_options():
    return {"signatures": SCHEMES}


@pytest.mark.parametrize("mend", ["edit", "remove", "delete account"])
async def test_the_start_is_refused_until_no_endpoint_has_the_scheme(world, mend):
    await world.account()
    endpoint = await world.endpoint(signature=SIGNATURE)
    await world.crash()
    with pytest.raises(StoreError, match=f"signatures.old .* {endpoint['id']}"):
        await world.open(signatures={"renamed": SCHEMES["old"]})
    await world.open()
    if mend == "edit":
        await world.edit(endpoint, signature=None)
    else:
        await world.call("DELETE", path_of(endpoint) if mend == "remove" else A)
    await world.restart(signatures={})


async def test_a_running_node_sends_nothing_without_the_signature(tmp_path, postgres_url):
    async with (
        World(tmp_path, postgres_url) as unaware,
        World(tmp_path, postgres_url, signatures=SCHEMES) as aware,
    ):
        await aware.account()
        await aware.endpoint(signature=SIGNATURE)
        answer = await unaware.api.post(f"{A}/events", json={"type": "a", "data": 1})
        assert refusal(answer) == (503, "account_set_aside")
        assert "signature scheme old" in answer.json()["detail"]
        await aware.publish()
        assert unaware.sender.sent == []
        assert aware.sender.sent[0].request.extra_signature[1] == "a key"
