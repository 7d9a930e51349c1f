"""The real resolver, against a name server on loopback."""

import asyncio
import socket

import pytest

from pombo.destinations.webhook.resolver import DnsResolver
from tests.support.sending import request_to, result

NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3


class NameServer(asyncio.DatagramProtocol):
    """Never answers for `slow.test`, and has a wildcard for `wild.test`."""

    # The last byte of each name's address in 127.0.0.0/8.
    hosts = {"h.test": 1, "shop.cluster.test": 3, "shop.sales.cluster.test": 4, "container": 5}
    statuses = {"broken.test": SERVER_FAILURE, "mail-only.test": NO_ERROR}

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, client):
        labels, at = [], 12
        while length := query[at]:
            labels.append(query[at + 1 : at + 1 + length].decode().lower())
            at += 1 + length
        name, question = ".".join(labels), query[12 : at + 5]
        if name == "slow.test":
            return
        host = 2 if name.endswith(".wild.test") else self.hosts.get(name)
        status = NO_ERROR if host else self.statuses.get(name, NO_SUCH_NAME)
        found = bool(host) and question.endswith(b"\0\1\0\1")
        header = query[:2] + bytes([0x81, 0x80 | status, 0, 1, 0, found, 0, 0, 0, 0])
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0" + bytes([host]) if found else b""
        self.transport.sendto(header + question + record, client)


@pytest.fixture
async def make_dns(stack, monkeypatch):
    loop = asyncio.get_running_loop()
    server, _ = await loop.create_datagram_endpoint(NameServer, local_addr=("127.0.0.1", 0))
    stack.callback(server.close)
    address = f"127.0.0.1:{server.get_extra_info('sockname')[1]}"

    def make(search="cluster.test", ndots=1):
        # These stand for the lines of resolv.conf. pycares can be given another file's path, but
        # it frees the string before c-ares has read it.
        monkeypatch.setenv("LOCALDOMAIN", search)
        monkeypatch.setenv("RES_OPTIONS", f"ndots:{ndots}")
        resolver = DnsResolver([address])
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
