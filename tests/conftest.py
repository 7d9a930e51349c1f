"""`world` runs a test once on each database. A module overrides `world_options` to configure it.

`@pytest.mark.parametrize("database", ["sqlite"], indirect=True)` keeps a test to one database.

An account in `world` that names no policy has `strict`, whose challenge, pauses and small limits
let a short test reach most rules. `world.account(policy="standard")` gives the product's default.
"""

import pytest

from tests.support.world import World

pytest_plugins = ["tests.support.outbox", "tests.support.postgres", "tests.support.slow"]


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """The value for the `database` setting."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def world_options():
    return {}


@pytest.fixture
async def world(tmp_path, database, world_options):
    options = {"default_policy": "strict"} | world_options
    async with World(tmp_path, database, **options) as world:
        yield world
        await world.check()
