"""Both clients behave the same on their own sockets and through httpx."""

import asyncio
import gc
import os
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import httpx
import pytest

from pombo import AsyncPombo, Pombo, PomboError
from pombo.client.wire.awaited import MAX_CONNECTIONS
from tests.support.receiver import Receiver, authority, certificate, drop, hang, reply, then_close

SECRET = b'{"secret":"s"}'
OK = reply(200, SECRET)


class InThreads:
    """The blocking client, with calls that can be awaited."""

    def __init__(self, *arguments, **options):
        self._client = Pombo(*arguments, **options)

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *arguments, **options: asyncio.to_thread(method, *arguments, **options)


@pytest.fixture(params=["blocking", "asyncio", "blocking-httpx", "asyncio-httpx"])
def connect(request):
    @asynccontextmanager
    async def connect(url, **options):
        if "httpx" in request.param:
            options["follow_redirects"] = False
        kind = InThreads if "blocking" in request.param else AsyncPombo
        client = kind(url, "key", retries=0, trust_env=False, **options)
        try:
            yield client
        finally:
            await client.close()

    return connect


@pytest.fixture
async def server():
    async with Receiver(default=OK) as server:
        yield server


async def secret(client):
    return (await client.get_secret("acme", "ep")).secret


async def test_a_request_has_the_key_and_the_path_of_the_url(server, connect):
    server.script(reply(200, b'{"secret":"new"}'))
    async with connect(server.url("/hooks/")) as client:
        await client.rotate_secret("a|b", "ep", grace="1h")
    [sent] = server.requests
    assert sent.path == "/hooks/v1/accounts/a%7Cb/endpoints/ep/secret/rotate"
    assert sent.headers["host"] == f"127.0.0.1:{server.port}"
    assert sent.headers["authorization"] == "Bearer key"
    assert (sent.headers["content-type"], sent.body) == ("application/json", b'{"grace":"1h"}')


async def test_a_query_is_escaped(server):
    server.script(reply(200, b'{"data":[],"next_cursor":null}'))
    async with AsyncPombo(server.url(), "key", trust_env=False) as client:
        found = client.find_endpoints(external_id="a&b é", since=datetime(2030, 1, 1, tzinfo=UTC))
        assert [each async for each in found] == []
    query = httpx.URL(server.requests[0].path).params
    assert dict(query) == {"external_id": "a&b é", "since": "2030-01-01T00:00:00Z", "limit": "500"}


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\ne\r\n%s\r\n0\r\n\r\n" % SECRET,
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK,
        reply(200, SECRET + b" " * 1_000_000),
        then_close(b"HTTP/1.0 200 OK\r\n\r\n" + SECRET),
        then_close(reply(200, SECRET, {"Connection": "close"})),
    ],
    ids=["chunked", "after a 1xx", "large", "ended by closing", "the last"],
)
async def test_an_answer_is_read_however_a_gateway_frames_it(server, connect, answer):
    server.script(answer)
    async with connect(server.url()) as client:
        assert [await secret(client), await secret(client)] == ["s", "s"]


@pytest.mark.parametrize(
    "answer",
    [drop, then_close(OK[:-1]), then_close(b"SSH-2.0\r\n\r\n")],
    ids=["none", "cut", "ssh"],
)
async def test_a_broken_answer_is_a_connection_error(server, connect, answer):
    server.script(answer)
    async with connect(server.url()) as client:
        with pytest.raises(PomboError, match="connection_error"):
            await secret(client)
        assert await secret(client) == "s"


async def test_silence_is_a_timeout(server, connect):
    server.script(hang)
    async with connect(server.url(), timeout_s=0.05) as client:
        with pytest.raises(PomboError) as raised:
            await secret(client)
    assert (raised.value.code, raised.value.status) == ("timeout", None)


async def test_an_upload_that_stalls_is_a_timeout(connect):
    async with (
        Receiver(default=lambda *_: asyncio.Event().wait(), read_body=False) as server,
        connect(server.url(), timeout_s=0.05) as client,
    ):
        with pytest.raises(PomboError, match="timeout"):
            await client.publish("acme", "t", "x" * 20_000_000)


async def test_a_connection_is_used_again_until_the_server_closes_it(server, connect):
    async with connect(server.url()) as client:
        await secret(client)
        await secret(client)
        assert server.connections == 1
        server.writers[0].close()
        await server.disconnection()
        assert (await secret(client), server.connections) == ("s", 2)
    await server.disconnection()
    with pytest.raises(RuntimeError, match="closed"):
        await secret(client)


async def test_a_certificate_must_be_trusted_and_for_the_right_name(connect):
    trusting = ssl.create_default_context()
    authority().configure_trust(trusting)
    async with Receiver(certificate("localhost"), default=OK) as server:
        for host, verify in [("localhost", trusting), ("127.0.0.1", False)]:
            async with connect(server.url(host=host), verify=verify) as client:
                assert [await secret(client), await secret(client)] == ["s", "s"]
        assert server.connections == 2
        for host, verify in [("localhost", True), ("127.0.0.1", trusting)]:
            async with connect(server.url(host=host), verify=verify) as client:
                with pytest.raises(PomboError, match="CERTIFICATE_VERIFY_FAILED"):
                    await secret(client)


async def test_the_answer_to_a_cancelled_call_is_not_given_to_the_next(server):
    release = asyncio.Event()

    async def late(request, writer):
        await release.wait()
        writer.write(reply(200, b'{"secret":"late"}'))

    server.script(late)
    async with AsyncPombo(server.url(), "key", trust_env=False) as client:
        first = asyncio.create_task(secret(client))
        await server.next()
        first.cancel()
        await asyncio.wait([first])
        release.set()
        assert await secret(client) == "s"


async def test_many_calls_at_once_share_a_bounded_number_of_connections(server):
    async with AsyncPombo(server.url(), "key", trust_env=False) as client:
        assert set(await asyncio.gather(*(secret(client) for _ in range(300)))) == {"s"}
    assert server.connections <= MAX_CONNECTIONS


async def test_a_forked_process_opens_its_own_connection(server, monkeypatch):
    client = InThreads(server.url(), "key", trust_env=False)
    await secret(client)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.warns(ResourceWarning):  # The parent's socket is let go of, never shut down.
        await secret(client)
    await client.close()
    assert server.connections == 2


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_one_asyncio_client_works_on_one_loop_after_another(server):
    client = AsyncPombo(server.url(), "key", retries=0, trust_env=False)
    for _ in range(2):
        assert await asyncio.to_thread(asyncio.run, secret(client)) == "s"
    await client.close()
    gc.collect()


async def test_a_proxy_in_the_environment_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url())
    monkeypatch.setenv("no_proxy", "")
    async with AsyncPombo("http://127.0.0.1:1", "key") as client:
        assert await secret(client) == "s"
    assert server.requests[0].path.startswith("http://127.0.0.1:1/v1/")


def test_options_of_httpx_are_passed_to_it():
    def answer(request):
        return httpx.Response(200, json={"secret": request.headers["x-team"]})

    options = {"transport": httpx.MockTransport(answer), "headers": {"X-Team": "billing"}}
    with Pombo("http://127.0.0.1:1", "key", **options) as client:
        assert client.get_secret("acme", "ep").secret == "billing"
