"""The real resolver, against a name server on loopback."""

import asyncio
import socket

import pytest

from pombo.destinations.webhook.resolver import DnsResolver
from pombo.domain.addresses import Network
from tests.support.names import NO_ERROR, NO_SUCH_NAME, SERVER_FAILURE, serving_names
from tests.support.sending import request_to, result

# The last byte of each name's address in 127.0.0.0/8.
HOSTS = {"h.test": 1, "shop.cluster.test": 3, "shop.sales.cluster.test": 4, "container": 5}
STATUSES = {"broken.test": SERVER_FAILURE, "mail-only.test": NO_ERROR}


def answer(name):
    """Never answers for `slow.test`, and has a wildcard for `wild.test`."""
    if name == "slow.test":
        return None
    host = 2 if name.endswith(".wild.test") else HOSTS.get(name)
    return NO_ERROR if host else STATUSES.get(name, NO_SUCH_NAME), host


@pytest.fixture
async def name_server(stack):
    return await stack.enter_async_context(serving_names(answer))


@pytest.fixture
async def make_dns(stack, monkeypatch, name_server):
    def make(search="cluster.test", ndots=1):
        # These stand for the lines of resolv.conf. pycares can be given another file's path, but
        # it frees the string before c-ares has read it.
        monkeypatch.setenv("LOCALDOMAIN", search)
        monkeypatch.setenv("RES_OPTIONS", f"ndots:{ndots}")
        resolver = DnsResolver([name_server.address])
        stack.push_async_callback(resolver.close)
        return resolver

    return make


@pytest.mark.parametrize("name", ["h.test", "localhost", "localhost."])
async def test_names_are_found(make_dns, name):
    assert "127.0.0.1" in await make_dns()(name)


@pytest.mark.parametrize(
    ("search", "ndots", "name", "address"),
    [
        ("wild.test", 5, "h.test", "127.0.0.1"),
        ("wild.test", 5, "h.test.", "127.0.0.1"),
        ("cluster.test", 5, "shop", "127.0.0.3"),
        ("cluster.test", 5, "shop.sales", "127.0.0.4"),
        ("wild.test", 5, "container", "127.0.0.2"),
        ("wild.test", 0, "container", "127.0.0.5"),
    ],
)
async def test_a_dotted_name_is_tried_as_it_stands_before_the_search_domains(
    make_dns, search, ndots, name, address
):
    dns = make_dns(search, ndots)
    assert await dns(name) == [address]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.test", "no_such_name"),
        ("mail-only.test", "no_address"),
        ("broken.test", "dns_failed"),
    ],
)
async def test_a_failed_lookup_says_why(make_sender, make_dns, name, cause):
    outcome = await make_sender(resolver=make_dns()).send(request_to(f"https://{name}/"))
    assert (outcome.error, outcome.cause, outcome.sent) == ("dns_error", cause, False)


async def test_a_name_server_that_is_down_is_not_a_missing_name(make_sender, stack):
    # A connected socket holds the port, and the system refuses what anyone else sends to it.
    holder = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    holder.bind(("127.0.0.1", 0))
    holder.connect(address := holder.getsockname())
    dns = DnsResolver([f"127.0.0.1:{address[1]}"])
    stack.push_async_callback(dns.close)
    outcome = await make_sender(resolver=dns).send(request_to("https://h.test/", timeout_s=30))
    assert (outcome.error, outcome.cause) == ("dns_error", "dns_silent")


async def test_hanging_lookups_do_not_hold_up_others(make_sender, make_dns, receiver):
    sender = make_sender(resolver=make_dns())
    slow = [sender.send(request_to("https://slow.test/", timeout_s=0.3)) for _ in range(40)]
    *hung, quick = await asyncio.gather(*slow, sender.send(request_to(receiver.url(host="h.test"))))
    assert {(outcome.error, outcome.cause) for outcome in hung} == {("timeout", "timeout_lookup")}
    assert result(quick) == (200, None)


async def test_the_configuration_can_name_the_dns_server(make_sender, name_server, receiver):
    sender = make_sender(resolver=None, nameservers=(name_server.address,))
    assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)


@pytest.mark.parametrize("server", ["dns.test", "::1", "127.0.0.1:", "127.0.0.1/8", "127.0.0.1:0"])
def test_a_dns_server_is_an_address_with_an_optional_port(server):
    with pytest.raises(ValueError, match="nameservers"):
        Network(nameservers=(server,))


@pytest.mark.parametrize("server", ["127.0.0.1", "127.0.0.1:5353", "[::1]", "[::1]:5353"])
async def test_each_form_of_a_dns_server_is_understood(server):
    await DnsResolver(list(Network(nameservers=(server,)).nameservers)).close()


@pytest.mark.parametrize(("ttl_s", "asked_again"), [(60, False), (0, True)])
async def test_an_answer_is_kept_only_for_its_ttl(make_dns, name_server, ttl_s, asked_again):
    name_server.ttl_s, dns = ttl_s, make_dns()
    assert await dns("h.test") == ["127.0.0.1"]
    questions = name_server.questions
    assert await dns("h.test") == ["127.0.0.1"]
    assert (name_server.questions > questions) == asked_again
