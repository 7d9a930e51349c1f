"""Name lookups on c-ares. The system's resolver needs a thread each, and those can run out."""

import socket
from collections.abc import Awaitable, Callable

import aiodns

# From a host name to its addresses. Raises OSError when there are none.
Resolver = Callable[[str], Awaitable[list[str]]]


class DnsResolver:
    """Follows the hosts file and, unless given other name servers, resolv.conf."""

    def __init__(self, nameservers: list[str] | None = None) -> None:
        # An abandoned lookup stays in c-ares until these run out.
        self._dns = aiodns.DNSResolver(nameservers, timeout=2.0, tries=3)

    async def __call__(self, host: str) -> list[str]:
        # c-ares knows that these names are loopback (RFC 6761), but only without the final dot.
        if f".{host}".endswith(".localhost."):
            host = host.removesuffix(".")
        try:
            found = await self._dns.getaddrinfo(host, socket.AF_UNSPEC, type=socket.SOCK_STREAM)
        except aiodns.error.DNSError as error:
            raise OSError(*error.args) from None
        return [node.addr[0].decode() for node in found.nodes]

    async def close(self) -> None:
        await self._dns.close()
