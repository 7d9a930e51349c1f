"""A setting of an endpoint is copied by hand in several places. These tests find one left out."""

import pytest

from pombo.client.endpoints import ChangedFields, NewFields
from pombo.models import BLOCK_NAMES, EndpointChange, NewEndpoint
from tests.support.world import path_of

# Two values for each setting, both as the API shows them. The first is not the default.
VALUES = {
    "event_types": (["order.*"], ["invoice.paid"]),
    "filter": ({"plan": ["pro"]}, {"plan": ["team"]}),
    "description": ("Billing", "Shipping"),
    "challenge": (False, True),
    "ordered": (True, False),
    "external_id": ("17", "18"),
    "channels": (["eu"], ["us"]),
    "metadata": ({"team": "sales"}, {"team": "support"}),
    "rate_per_second": (5, 50),
}
# These are read back masked, and have tests of their own.
SECRETS = {"url", "headers", "signature", *BLOCK_NAMES}


def test_every_setting_has_values_here():
    assert set(EndpointChange.__struct_fields__) - SECRETS == set(VALUES)


def test_the_client_takes_every_setting():
    assert set(NewEndpoint.__struct_fields__) == {"url", *NewFields.__annotations__}
    assert set(EndpointChange.__struct_fields__) == set(ChangedFields.__annotations__)


@pytest.mark.parametrize("step", ["created", "edited"])
async def test_every_setting_is_stored_and_shown(world, step):
    await world.account(policy="standard")
    expected = {name: first for name, (first, _) in VALUES.items()}
    endpoint = await world.endpoint(**expected)
    if step == "edited":
        expected = {name: second for name, (_, second) in VALUES.items()}
        await world.edit(endpoint, **expected)
    await world.restart()  # So that it is read from the database, and not from the node's cache.
    shown = (await world.api.get(path_of(endpoint))).json()
    assert {name: shown.get(name) for name in VALUES} == expected
