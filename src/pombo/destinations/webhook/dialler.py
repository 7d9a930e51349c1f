"""Opens connections. A name is looked up once, and only the addresses judged are dialled."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address

import aiohappyeyeballs

from pombo.destinations.webhook.connection import Connection
from pombo.destinations.webhook.failure import Failure, Progress
from pombo.destinations.webhook.request import encode_connect
from pombo.destinations.webhook.resolver import LookupFailed, Resolver
from pombo.destinations.webhook.response import Response
from pombo.domain.addresses import Network, classify, is_safe
from pombo.domain.causes import with_detail
from pombo.domain.targets import Address, Target, parse_target

# The head start of each address over the next, as RFC 8305 recommends.
_STAGGER_S = 0.25
# Bounds the sockets that one attempt can hold, whatever a name resolves to.
_MAX_PER_FAMILY = 4
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


class Dialler:
    def __init__(self, network: Network, resolver: Resolver) -> None:
        self._network = network
        self._resolver = resolver
        self._proxy = parse_target(network.proxy) if network.proxy else None
        self._tls = _tls_context(network.ca_file)

    async def dial(self, target: Target, progress: Progress) -> Connection:
        """Raises Failure or OSError. The caller bounds the time."""
        connection = await self._open(target, progress)
        if target.scheme == "https":
            progress.timeout_cause = "timeout_handshake"
            with _closed_on_error(connection):
                await connection.start_tls(self._tls, target.host.removesuffix("."))
        return connection

    async def _open(self, target: Target, progress: Progress) -> Connection:
        if self._proxy and self._network.proxy_connect == "name" and not target.address:
            # The operator has made the proxy the one that looks names up and judges them.
            return await self._tunnel(self._proxy, [target.host], target.port, progress)
        progress.timeout_cause = "timeout_lookup"
        addresses = await self._look_up(target)
        for address in addresses:
            if not is_safe(address, self._network):
                raise Failure("unsafe_address", f"unsafe_{classify(address)}")
        if self._proxy:
            # Addresses are tried in turn, IPv4 first, since the proxy may not be able to use IPv6.
            in_order = sorted(_shortlist(addresses), key=lambda address: address.version)
            return await self._tunnel(self._proxy, list(map(str, in_order)), target.port, progress)
        progress.timeout_cause = "timeout_connect"
        return await _connect(addresses, target.port)

    async def _look_up(self, target: Target) -> list[Address]:
        if target.address:
            return [target.address]
        try:
            found = await self._resolver(target.host)
        except OSError as error:
            # A lookup also fails when descriptors run out. This raises if that was the cause.
            socket.socket().close()
            cause = error.cause if isinstance(error, LookupFailed) else "dns_failed"
            raise Failure("dns_error", cause) from None
        if not found:
            raise Failure("dns_error", "no_address")
        return [ip_address(address) for address in found]

    async def _tunnel(
        self, proxy: Target, hosts: list[str], port: int, progress: Progress
    ) -> Connection:
        progress.timeout_cause = "timeout_proxy"
        cause = "proxy_failed"
        # What goes wrong between here and the proxy must not be blamed on the endpoint.
        with suppress(Failure, OSError):
            proxy_addresses = await self._look_up(proxy)
            for host in hosts:
                connection = await _connect(proxy_addresses, proxy.port)
                response = Response(0, head_only=True)
                with _closed_on_error(connection), closing(response):
                    await connection.exchange(encode_connect(proxy, host, port), response)
                if response.successful and not connection.closed:
                    return connection
                connection.close()
                if response.status_code and not response.successful:
                    cause = with_detail("proxy_refused", response.status_code)
        raise Failure("connection_error", cause)


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # From Python 3.13 the default refuses certificates that curl and browsers accept, such as an
    # authority made by a plain `openssl req -x509`, which has no key usage extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # This is how a TLS 1.3 server asks for an optional client certificate once it has seen the
    # path. Pombo answers that it has none. A TLS 1.2 server renegotiates instead.
    context.post_handshake_auth = True
    context.set_alpn_protocols(["http/1.1"])
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


async def _connect(addresses: list[Address], port: int) -> Connection:
    candidates: list[aiohappyeyeballs.AddrInfoType] = [
        (
            _FAMILIES[address.version],
            socket.SOCK_STREAM,
            socket.IPPROTO_TCP,
            "",
            (str(address), port),
        )
        for address in _shortlist(addresses)
    ]
    sock = await aiohappyeyeballs.start_connection(candidates, happy_eyeballs_delay=_STAGGER_S)
    _, connection = await asyncio.get_running_loop().create_connection(Connection, sock=sock)
    return connection


def _shortlist(addresses: list[Address]) -> list[Address]:
    """The first few of each family, starting with the family that the resolver put first."""
    families: dict[int, list[Address]] = {}
    for address in addresses:
        families.setdefault(address.version, []).append(address)
    return [address for family in families.values() for address in family[:_MAX_PER_FAMILY]]


@contextmanager
def _closed_on_error(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise
