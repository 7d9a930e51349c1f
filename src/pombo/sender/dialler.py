"""Opens connections. A name is looked up once, and only the addresses judged are dialled."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ipaddress import ip_address

import aiohappyeyeballs

from pombo.rules.addresses import Network, is_safe
from pombo.rules.targets import Address, Target, parse_target
from pombo.sender.connection import Connection
from pombo.sender.failure import Failure
from pombo.sender.request import encode_connect
from pombo.sender.resolver import Resolver
from pombo.sender.response import Response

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
        self._tls = ssl.create_default_context()
        self._tls.set_alpn_protocols(["http/1.1"])
        self._tls.options |= ssl.OP_NO_RENEGOTIATION
        if network.ca_file:
            self._tls.load_verify_locations(network.ca_file)

    async def dial(self, target: Target) -> Connection:
        """Raises Failure or OSError. The caller bounds the time."""
        addresses = await self._look_up(target)
        if not addresses:
            raise Failure("dns_error")
        if not all(is_safe(address, self._network) for address in addresses):
            raise Failure("unsafe_address")
        if self._proxy:
            connection = await self._tunnel(self._proxy, addresses, target.port)
        else:
            connection = await _connect(addresses, target.port)
        if target.scheme == "https":
            with _closed_on_error(connection):
                await connection.start_tls(self._tls, target.host.removesuffix("."))
        return connection

    async def _look_up(self, target: Target) -> list[Address]:
        if target.address:
            return [target.address]
        try:
            return [ip_address(address) for address in await self._resolver(target.host)]
        except OSError:
            # A lookup also fails when descriptors run out. This raises if that was the cause.
            socket.socket().close()
            return []

    async def _tunnel(self, proxy: Target, addresses: list[Address], port: int) -> Connection:
        if proxy_addresses := await self._look_up(proxy):
            # One at a time and IPv4 first, since nothing says which family the proxy can reach.
            for address in sorted(_shortlist(addresses), key=lambda address: address.version):
                connection = await _connect(proxy_addresses, proxy.port)
                response = Response(0, head_only=True)
                with _closed_on_error(connection), closing(response):
                    await connection.exchange(encode_connect(proxy, str(address), port), response)
                if response.successful and not connection.closed:
                    return connection
                connection.close()
        raise Failure("connection_error")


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
