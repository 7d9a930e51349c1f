"""Looks names up with c-ares. The system's resolver needs a thread for each lookup under way."""

import socket
from collections.abc import Awaitable, Callable
from functools import partial

import aiodns

# From a host name to its addresses. Raises OSError when there are none.
Resolver = Callable[[str], Awaitable[list[str]]]

_CAUSES = {
    aiodns.error.ARES_ENOTFOUND: "no_such_name",
    aiodns.error.ARES_EBADNAME: "no_such_name",
    aiodns.error.ARES_ENODATA: "no_address",
    aiodns.error.ARES_ETIMEOUT: "dns_silent",
    aiodns.error.ARES_ECONNREFUSED: "dns_silent",
}


class LookupFailed(OSError):
    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


class DnsResolver:
    """Follows the hosts file and resolv.conf. `nameservers` replace those that the latter names."""

    def __init__(self, nameservers: list[str] | None = None) -> None:
        # An abandoned lookup stays in c-ares until the timeout and the tries run out.
        channel = partial(aiodns.DNSResolver, nameservers, timeout=2.0, tries=3)
        # Kubernetes sets `ndots:5`, which tries the search domains first. If one of them has a
        # wildcard, it answers for every customer's host. So a name with a dot is tried as it
        # stands first, and with the search domains only if it does not exist.
        self._dotted = channel(ndots=1)
        # Other names keep the system's order, since Docker relies on its own `ndots:0`.
        self._single_label = channel()

    async def __call__(self, host: str) -> list[str]:
        # c-ares knows that these names are loopback (RFC 6761), but only without the final dot.
        if f".{host}".endswith(".localhost."):
            host = host.removesuffix(".")
        dns = self._dotted if "." in host else self._single_label
        try:
            found = await dns.getaddrinfo(host, socket.AF_UNSPEC, type=socket.SOCK_STREAM)
        except aiodns.error.DNSError as error:
            code, message = error.args
            raise LookupFailed(message, _CAUSES.get(code, "dns_failed")) from None
        return [node.addr[0].decode() for node in found.nodes]

    async def close(self) -> None:
        await self._dotted.close()
        await self._single_label.close()
