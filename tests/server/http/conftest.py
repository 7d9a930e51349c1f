import pytest
import uvloop

from tests.support.site import Site


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}  # As in production.


@pytest.fixture
async def site():
    yield (site := Site())
    for client in site.clients:
        client.writer.transport.abort()
    await site.server.stop(0)
