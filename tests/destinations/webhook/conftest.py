import asyncio
from contextlib import AsyncExitStack

import pytest
import uvloop
from structlog.testing import capture_logs

from pombo.destinations.webhook import Sender
from pombo.domain.addresses import Network
from tests.support.receiver import Receiver, StubResolver, certificate, write_ca_file


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop, "asyncio": asyncio.SelectorEventLoop}


@pytest.fixture(autouse=True)
async def nothing_goes_wrong_unseen():
    """`send` never raises, so a fault in it shows only in the log or the loop's handler."""
    faults = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context))
    with capture_logs() as logs:
        yield logs
    assert faults + logs == []


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def resolver():
    return StubResolver()


@pytest.fixture
def make_sender(stack, resolver, tmp_path):
    """Allows 127.0.0.1 alone, so 127.0.0.2 can stand for an unsafe address and be harmless."""

    def make(max_idle=8, resolver=resolver, **changes):
        settings = {"allow": ("127.0.0.1",), "allow_http": True, "ca_file": write_ca_file(tmp_path)}
        sender = Sender(Network(**settings | changes), max_idle=max_idle, resolver=resolver)
        stack.push_async_callback(sender.close)
        return sender

    return make


@pytest.fixture
async def sender(make_sender):
    return make_sender()


@pytest.fixture
def listen(stack):
    return lambda *args, **options: stack.enter_async_context(Receiver(*args, **options))


@pytest.fixture(params=["http", "https"])
def tls(request):
    return certificate() if request.param == "https" else None


@pytest.fixture
async def receiver(listen):
    return await listen(certificate())
