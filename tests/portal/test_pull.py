import re

import pytest

from pombo.server.front import create_front
from tests.portal.visitor import customer, hidden_fields, prose
from tests.support.pulling import Consumer, new_consumer
from tests.support.world import path_of, sqlite_only

pytestmark = sqlite_only


@pytest.fixture
def world_options():
    kinds = {"kinds": ["webhook", "pull"]}
    return {"app": create_front, "default_policy": "standard", "portal": kinds}


async def test_a_customer_adds_a_pull_endpoint_makes_a_token_and_revokes_it(world):
    await world.account()
    visitor = await customer(world)
    form = hidden_fields(await visitor.get("endpoints/new", kind="pull"))
    assert "Make a token for your consumer" in prose(await visitor.post("endpoints/new", **form))
    [endpoint] = await world.pages("/endpoints")
    page = f"endpoints/{endpoint['id']}"
    shown = await visitor.post(f"{page}/tokens", name="<b>shop")
    assert 'curl -X POST "http://127.0.0.1:8040/v1/pull/fetch"' in prose(shown)
    assert shown.headers["cache-control"] == "no-store"
    token = re.search(r"pull_\w{84}", shown.text)[0]
    text = await visitor.text(page)
    assert token not in text and "&lt;b&gt;shop" in text

    form = hidden_fields(await visitor.get(f"{page}/edit"))
    assert "Changes saved" in prose(await visitor.post(f"{page}/edit", description="New", **form))
    consumer, delivery = Consumer(world.api, endpoint, {"token": token}), await world.deliver()
    waiting = await visitor.text(f"deliveries/{delivery['id']}", lang="pt-BR")
    assert "aguardando que o consumidor" in waiting
    assert len(await consumer.fetch()) == 1

    [made] = await world.pages(f"{path_of(endpoint)}/tokens")
    assert "não poderá mais coletar" in await visitor.text(f"{page}/tokens/{made['id']}")
    assert "Token revogado" in prose(await visitor.post(f"{page}/tokens/{made['id']}"))
    assert (await consumer.post("fetch")).status_code == 401


@pytest.mark.parametrize(
    ("session", "status"),
    [({"read_only": True}, 403), ({"account": "other"}, 404), ({"environment": "sandbox"}, 404)],
)
async def test_only_a_session_that_may_change_the_endpoint_has_its_tokens(world, session, status):
    await world.restart(environments=["production", "sandbox"])
    await world.account()
    await world.account("other")
    consumer, visitor = await new_consumer(world.api), await customer(world, **session)
    tokens = f"endpoints/{consumer.endpoint['id']}/tokens"
    for path in (tokens, f"{tokens}/{consumer.token['id']}"):
        assert (await visitor.post(path)).status_code == status
    assert len(await world.pages(f"{path_of(consumer.endpoint)}/tokens")) == 1
