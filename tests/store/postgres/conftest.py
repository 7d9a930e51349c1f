import asyncpg
import pytest

from pombo.store.migrate import migrate
from pombo.store.postgres.driver import PostgresStore
from tests.support.nodes import Nodes
from tests.support.postgres import Postgres, require


@pytest.fixture
async def nodes(postgres_url):
    async with Nodes(postgres_url) as nodes:
        yield nodes
        nodes.wire.answering.set()


@pytest.fixture
async def store(postgres_url):
    store = await PostgresStore.open(postgres_url)
    await migrate(store)
    yield store
    await store.close()


@pytest.fixture
async def application(postgres_url):
    """A connection that is not Pombo's."""
    connection = await asyncpg.connect(postgres_url)
    yield connection
    await connection.close()


@pytest.fixture
def own_postgres():
    """A server that the test may stop or reconfigure."""
    require("initdb")
    with Postgres() as cluster:
        yield cluster
