import asyncio
import base64
import errno
import resource
import socket
import ssl

import pytest
import trustme

from pombo.domain.addresses import Network
from tests.support import openssl
from tests.support.receiver import authority, certificate, reply
from tests.support.sending import request_to, result


def hold_ipv6_port(stack, port):
    """Makes sure that [::1]:port is dead, on a machine with IPv6 as on one without."""
    try:
        stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", port))
    except OSError as error:
        assert error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


async def test_a_dead_ipv6_address_does_not_hide_a_live_ipv4_one(
    make_sender, resolver, receiver, stack
):
    hold_ipv6_port(stack, receiver.port)
    resolver.hosts["h.test"] = ["::1"] * 10 + ["127.0.0.1"]
    sender = make_sender(allow=("127.0.0.1", "::1"))
    assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)


async def test_an_address_that_never_answers_does_not_hide_the_next(
    make_sender, resolver, receiver, stack
):
    silent = stack.enter_context(socket.create_server(("127.0.0.2", receiver.port), backlog=0))
    stack.enter_context(socket.create_connection(silent.getsockname()))  # Fills its queue.
    resolver.hosts["h.test"] = ["127.0.0.2", "127.0.0.1"]
    sender = make_sender(allow=("127.0.0.0/8",))
    assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)


@pytest.mark.parametrize("unsafe", ["127.0.0.2", "::ffff:127.0.0.2"])
async def test_one_unsafe_address_blocks_the_name(sender, resolver, listen, unsafe):
    receiver = await listen()
    resolver.hosts["h.test"] = ["127.0.0.1"] * 10 + [unsafe]
    assert (await sender.send(request_to(receiver.url(host="h.test")))).error == "unsafe_address"
    assert receiver.connections == 0


async def test_a_name_is_judged_again_at_each_new_connection(sender, resolver, listen):
    safe = await listen(default=reply(headers={"Connection": "close"}))
    unsafe = await listen(host="127.0.0.2", port=safe.port)
    assert result(await sender.send(request_to(safe.url(host="h.test")))) == (200, None)
    resolver.hosts["h.test"] = ["127.0.0.2"]
    assert (await sender.send(request_to(safe.url(host="h.test")))).error == "unsafe_address"
    assert unsafe.connections == 0


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "[::1]", "localhost."]
)
async def test_loopback_in_any_spelling_is_never_dialled(
    make_sender, resolver, listen, stack, host
):
    receiver = await listen()
    hold_ipv6_port(stack, receiver.port)
    resolver.hosts[host] = ["127.0.0.1"]
    outcome = await make_sender(allow=()).send(request_to(receiver.url(host=host)))
    assert (outcome.error, receiver.connections) == ("unsafe_address", 0)


async def test_plain_http_saved_under_a_looser_configuration_is_blocked(make_sender, listen):
    receiver = await listen()
    outcome = await make_sender(allow_http=False).send(request_to(receiver.url()))
    assert (outcome.error, receiver.connections) == ("unsafe_address", 0)


@pytest.mark.parametrize("hosts", [{}, {"h.test": []}])
async def test_a_failed_lookup_is_a_dns_error(sender, resolver, hosts):
    resolver.hosts = hosts
    assert (await sender.send(request_to("https://h.test/"))).error == "dns_error"


async def test_the_timeout_covers_the_lookup(make_sender):
    sender = make_sender(resolver=lambda host: asyncio.Event().wait())
    assert (await sender.send(request_to("https://h.test/", timeout_s=0.05))).error == "timeout"


@pytest.mark.parametrize("host", ["h.test", "unknown.test"])
async def test_running_out_of_descriptors_is_a_connection_error(sender, receiver, host):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        outcome = await sender.send(request_to(receiver.url(host=host)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (outcome.error, outcome.cause) == ("connection_error", "out_of_resources")
    assert result(await sender.send(request_to(receiver.url()))) == (200, None)


async def test_tls_1_2_and_a_name_with_a_final_dot_work(sender, resolver, listen):
    context = certificate()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    receiver = await listen(context)
    resolver.hosts["h.test."] = ["127.0.0.1"]
    assert result(await sender.send(request_to(receiver.url(host="h.test.")))) == (200, None)


@pytest.mark.slow
async def test_an_authority_made_by_plain_openssl_is_trusted(make_sender, listen, tmp_path):
    ca_file, context = openssl.plain_authority(tmp_path)
    receiver = await listen(context)
    sender = make_sender(ca_file=ca_file)
    assert result(await sender.send(request_to(receiver.url()))) == (200, None)


async def test_the_systems_roots_are_trusted_beside_the_ca_file(
    make_sender, listen, tmp_path, monkeypatch
):
    system = trustme.CA()
    system.cert_pem.write_to_path(str(tmp_path / "system.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    sender = make_sender()
    for issuer in system, authority():
        receiver = await listen(certificate(issuer=issuer))
        assert result(await sender.send(request_to(receiver.url()))) == (200, None)


@pytest.fixture
async def proxy(listen, receiver):
    """On an address that is not allowed. It leads only to `receiver`, whatever it is asked."""

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def tunnel(request, writer):
        far_reader, far_writer = await asyncio.open_connection(receiver.host, receiver.port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(pipe(request.reader, far_writer), pipe(far_reader, writer))

    return await listen(host="127.0.0.2", default=tunnel)


async def test_a_proxy_is_asked_for_the_judged_address(make_sender, resolver, proxy, receiver):
    resolver.hosts["proxy.test"] = [proxy.host]
    sender = make_sender(proxy=proxy.url(host="u:p%40ss@proxy.test"))
    for _ in range(2):
        assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)
    [connect] = proxy.requests
    assert (connect.method, connect.path) == ("CONNECT", f"127.0.0.1:{receiver.port}")
    assert connect.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'u:p@ss').decode()}"
    assert "proxy-authorization" not in receiver.requests[0].headers


async def test_through_a_proxy_the_name_is_still_judged_and_verified(
    make_sender, resolver, proxy, receiver
):
    resolver.hosts |= {"unsafe.test": ["127.0.0.2"], "other.test": ["127.0.0.1"]}
    sender = make_sender(proxy=proxy.url())
    assert (
        await sender.send(request_to(receiver.url(host="unsafe.test")))
    ).error == "unsafe_address"
    assert proxy.connections == 0
    assert (await sender.send(request_to(receiver.url(host="other.test")))).error == "tls_error"


async def test_a_proxys_refusal_is_not_the_endpoints_answer(make_sender, proxy, receiver):
    proxy.script(reply(403, b"denied"))
    outcome = await make_sender(proxy=proxy.url()).send(request_to(receiver.url()))
    assert (*result(outcome), outcome.excerpt) == (None, "connection_error", b"")


async def test_the_next_address_is_tried_when_a_proxy_cannot_reach_one(
    make_sender, resolver, proxy, receiver
):
    resolver.hosts["h.test"] = ["::1", "127.0.0.1"]
    proxy.script(reply(502))
    sender = make_sender(proxy=proxy.url(), allow=("127.0.0.1", "::1"))
    assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)
    assert [got.path.rpartition(":")[0] for got in proxy.requests] == ["127.0.0.1", "[::1]"]


async def test_a_proxy_can_be_asked_by_name(make_sender, resolver, proxy, receiver):
    sender = make_sender(proxy=proxy.url(), proxy_connect="name", allow=())
    assert result(await sender.send(request_to(receiver.url(host="h.test")))) == (200, None)
    assert [got.path for got in proxy.requests] == [f"h.test:{receiver.port}"]
    assert resolver.lookups == []


async def test_by_name_the_certificate_and_literal_addresses_are_still_checked(
    make_sender, proxy, receiver
):
    sender = make_sender(proxy=proxy.url(), proxy_connect="name", allow=())
    assert (await sender.send(request_to(receiver.url()))).cause == "unsafe_loopback"
    assert proxy.connections == 0
    outcome = await sender.send(request_to(receiver.url(host="other.test")))
    assert outcome.cause == "certificate_wrong_name"
    proxy.script(reply(407))
    outcome = await sender.send(request_to(receiver.url(host="h.test")))
    assert outcome.cause == "proxy_refused 407"


def test_connecting_by_name_needs_a_proxy():
    with pytest.raises(ValueError, match="set `proxy` too"):
        Network(proxy_connect="name")


async def test_proxy_variables_are_ignored(make_sender, proxy, receiver, monkeypatch):
    for name in "HTTPS_PROXY", "https_proxy", "ALL_PROXY":
        monkeypatch.setenv(name, proxy.url())
    assert result(await make_sender().send(request_to(receiver.url()))) == (200, None)
    assert proxy.connections == 0
