"""Sends one message and reads its answer, on an idle connection or on a new one."""

import asyncio
from collections.abc import Hashable
from typing import Protocol

from pombo.destinations.webhook.connection import Connection, Reader
from pombo.destinations.webhook.dialler import Dialler, closed_on_error
from pombo.destinations.webhook.failure import Failure, Progress
from pombo.destinations.webhook.pool import Pool
from pombo.destinations.webhook.resolver import DnsResolver, Resolver
from pombo.destinations.webhook.tls import OwnTls
from pombo.domain.addresses import Network
from pombo.domain.targets import Target


class Opening(Hashable, Protocol):
    """What a protocol must do on a new connection, such as logging in, before its first message."""

    async def perform(self, connection: Connection) -> None: ...


class Client:
    """Create it inside a running loop. Raises OSError if `network.ca_file` cannot be loaded."""

    def __init__(self, network: Network, max_idle: int, resolver: Resolver | None) -> None:
        self._dns: DnsResolver | None = None
        if resolver is None:
            resolver = self._dns = DnsResolver(list(network.nameservers))
        self.dialler = Dialler(network, resolver, max_sessions=max_idle)
        self.pool = Pool(max_idle)

    async def request(
        self,
        target: Target,
        message: bytes,
        response: Reader,
        progress: Progress,
        own: OwnTls | None = None,
        opening: Opening | None = None,
    ) -> None:
        """Raises Failure or OSError. The caller bounds the time."""
        key = (target.origin, own, opening) if own or opening else target.origin
        if connection := self.pool.take(key):
            try:
                return await self._exchange(key, connection, message, response, progress)
            except Failure:
                # The server may have closed the idle connection just as it was reused. If it
                # sent nothing, the request is repeated once, on a new connection.
                if response.wire_bytes or connection.renegotiated:
                    raise
        progress.check_lease()
        connection = await self.dialler.dial(target, progress, own)
        if opening:
            progress.timeout_cause = "timeout_connect"
            with closed_on_error(connection):
                await opening.perform(connection)
        await self._exchange(key, connection, message, response, progress)

    async def close(self) -> None:
        """Closes the idle connections. The caller must finish or cancel requests under way."""
        self.pool.close()
        self.dialler.close()
        if self._dns:
            await self._dns.close()

    async def _exchange(
        self,
        key: Hashable,
        connection: Connection,
        message: bytes,
        response: Reader,
        progress: Progress,
    ) -> None:
        reusable = False
        try:
            progress.check_lease()
            progress.sent = True
            reusable = await connection.exchange(message, response)
        except asyncio.CancelledError:
            progress.timeout_cause = _timeout_cause(connection, response)
            raise
        finally:
            if reusable:
                self.pool.put(key, connection)
            else:
                connection.close()


def _timeout_cause(connection: Connection, response: Reader) -> str:
    if connection.uploading:
        return "timeout_upload"
    return "timeout_reading" if response.wire_bytes else "timeout_answer"
