"""Which addresses may be dialled: public unicast ones, and the ranges the operator allows."""

from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Literal

import msgspec

from pombo.domain.targets import Address, parse_target

Verdict = Literal["public", "loopback", "private", "link_local", "cgnat", "multicast", "reserved"]

# Listed here because `ipaddress.is_global` has gaps, and changes between Python releases.
_SPECIAL: dict[Verdict, tuple[str, ...]] = {
    "loopback": ("127.0.0.0/8", "::1/128"),
    "private": ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10"),
    "link_local": ("169.254.0.0/16", "fe80::/10"),
    "cgnat": ("100.64.0.0/10",),
    "multicast": ("224.0.0.0/4", "ff00::/8"),
    "reserved": (
        "0.0.0.0/8",
        "168.63.129.16/32",  # Looks public, but is the host agent of every Azure machine.
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "240.0.0.0/4",
        "2001::/23",  # Includes Teredo, which wraps IPv4 addresses.
        "2001:db8::/32",
        "3fff::/20",
    ),
}
_RANGES = [(ip_network(cidr), verdict) for verdict, cidrs in _SPECIAL.items() for cidr in cidrs]
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[network]` table of the configuration."""

    allow: tuple[str, ...] = ()
    allow_http: bool = False
    ca_file: str | None = None
    proxy: str | None = None
    proxy_connect: Literal["address", "name"] = "address"
    nameservers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for cidr in self.allow:
            try:
                ip_network(cidr)
            except ValueError as error:
                raise ValueError(f"`allow`: {error}; write a range as 10.0.0.0/8") from None
        if self.proxy is not None and not _is_proxy_url(self.proxy):
            raise ValueError("`proxy`: write it as http://[user:password@]host:port")
        if self.proxy_connect == "name" and self.proxy is None:
            raise ValueError("`proxy_connect`: set `proxy` too")
        if not all(map(_is_nameserver, self.nameservers)):
            raise ValueError("`nameservers`: write each as 10.0.0.2, 10.0.0.2:53 or [fd00::2]:53")


def classify(address: Address) -> Verdict:
    """An IPv6 address that wraps an IPv4 one gets the verdict of the address inside."""
    if isinstance(address, IPv6Address) and (inner := _wrapped(address)):
        return classify(inner)
    for special, verdict in _RANGES:
        if address in special:
            return verdict
    return "public" if address.version == 4 or address in _GLOBAL_UNICAST else "reserved"


def is_safe(address: Address, network: Network) -> bool:
    # A mapped address is the IPv4 one itself. The other wrappers lead through a gateway to
    # some other machine, so allowing an IPv4 range does not allow them.
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return classify(address) == "public" or any(
        address in ip_network(cidr) for cidr in network.allow
    )


def _wrapped(address: IPv6Address) -> IPv4Address | None:
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour


def _is_nameserver(text: str) -> bool:
    try:
        server = parse_target(f"http://{text}")
    except ValueError:
        return False
    return server.address is not None and not set(text) & set("/?#@") and not text.endswith(":")


def _is_proxy_url(url: str) -> bool:
    try:
        proxy = parse_target(url)
    except ValueError:
        return False
    return proxy.scheme == "http" and proxy.path == "/"
