"""Opens connections. A name is looked up once, and only the addresses judged are dialled."""

import asyncio
import os
import socket
import ssl
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from ipaddress import ip_address

import aiohappyeyeballs

from pombo.destinations.webhook.connection import Connection
from pombo.destinations.webhook.failure import Failure, Progress
from pombo.destinations.webhook.request import encode_connect
from pombo.destinations.webhook.resolver import LookupFailed, Resolver
from pombo.destinations.webhook.response import Response
from pombo.destinations.webhook.sessions import Sessions
from pombo.destinations.webhook.tls import Contexts, OwnTls
from pombo.domain.addresses import Network, classify, is_safe
from pombo.domain.causes import with_detail
from pombo.domain.targets import Address, Target, parse_target

# The head start of each address over the next, as RFC 8305 recommends.
_STAGGER_S = 0.25
# Bounds the sockets that one attempt can hold, whatever a name resolves to.
_MAX_PER_FAMILY = 4
# One event loop cannot start more handshakes than this many threads can finish.
_MAX_THREADS = 4
_OVER_TLS = ("https", "amqps")
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


class Dialler:
    def __init__(self, network: Network, resolver: Resolver, max_sessions: int) -> None:
        self._network = network
        self._resolver = resolver
        self._proxy = parse_target(network.proxy) if network.proxy else None
        self._is_safe = lru_cache(maxsize=16_384)(partial(is_safe, network=network))
        self._contexts = Contexts(network.ca_file)
        self._sessions = Sessions(max_sessions)
        # These threads only compute, and never wait for a server, so none can hold one.
        # One core is left for the event loop.
        spare_cores = max(1, (os.cpu_count() or 1) - 1)
        self._threads = ThreadPoolExecutor(min(_MAX_THREADS, spare_cores), "tls")

    async def dial(
        self, target: Target, progress: Progress, own: OwnTls | None = None
    ) -> Connection:
        """Raises Failure or OSError. The caller bounds the time."""
        if target.scheme not in _OVER_TLS:
            return await self._open(target, progress)
        context = self._contexts.shared
        if own:
            progress.timeout_cause = "timeout_handshake"
            loop = asyncio.get_running_loop()
            context = await loop.run_in_executor(self._threads, self._contexts.own, own)
        key = target.origin, context
        connection = await self._open(target, progress)
        if session := self._sessions.get(key):
            try:
                return await self._start_tls(connection, target, progress, context, session)
            except Failure:
                # Some servers fail the handshake where they should decline the session.
                connection = await self._open(target, progress)
            finally:
                self._sessions.note(key, session, accepted=connection.resumed)
        return await self._start_tls(connection, target, progress, context, None)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _start_tls(
        self,
        connection: Connection,
        target: Target,
        progress: Progress,
        context: ssl.SSLContext,
        session: ssl.SSLSession | None,
    ) -> Connection:
        progress.timeout_cause = "timeout_handshake"
        with closed_on_error(connection):
            await connection.start_tls(
                context, target.host.removesuffix("."), session, self._threads
            )
        connection.on_first_answer = partial(self._sessions.keep, (target.origin, context))
        return connection

    async def _open(self, target: Target, progress: Progress) -> Connection:
        if self._proxy and self._network.proxy_connect == "name" and not target.address:
            # The operator has made the proxy the one that looks names up and judges them.
            return await self._tunnel(self._proxy, [target.host], target.port, progress)
        progress.timeout_cause = "timeout_lookup"
        addresses = await self._look_up(target)
        for address in addresses:
            if not self._is_safe(address):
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
                with closed_on_error(connection), closing(response):
                    await connection.exchange(encode_connect(proxy, host, port), response)
                if response.successful and not connection.closed:
                    return connection
                connection.close()
                if response.status_code and not response.successful:
                    cause = with_detail("proxy_refused", response.status_code)
        raise Failure("connection_error", cause)


async def _connect(addresses: list[Address], port: int) -> Connection:
    loop = asyncio.get_running_loop()
    if len(addresses) == 1:  # There is no race to run, and this takes half the CPU.
        _, connection = await loop.create_connection(Connection, str(addresses[0]), port)
        return connection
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
    _, connection = await loop.create_connection(Connection, sock=sock)
    return connection


def _shortlist(addresses: list[Address]) -> list[Address]:
    """The first few of each family, starting with the family that the resolver put first."""
    families: dict[int, list[Address]] = {}
    for address in addresses:
        families.setdefault(address.version, []).append(address)
    return [address for family in families.values() for address in family[:_MAX_PER_FAMILY]]


@contextmanager
def closed_on_error(connection: Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise
