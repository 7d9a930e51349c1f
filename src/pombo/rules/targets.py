"""The one parser of URLs, so that the URL that is judged is the URL that is requested."""

import re
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import quote

import idna
import msgspec

Address = IPv4Address | IPv6Address

_DEFAULT_PORTS = {"http": 80, "https": 443}
_URL = re.compile(
    r"(?P<scheme>(?ai:https?))://"
    r"(?:(?P<credentials>[^/?#\\]*)@)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[^/?#\\:@]+)"
    r"(?::(?P<port>[0-9]{0,5}))?"
    r"(?P<path>[/?][^#]*)?"
    r"(?:#.*)?"
)
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?P<last>[a-z0-9_-]{1,63})\.?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_MAX_NAME_CHARS = 253
# With `%` among these, an escape that is already there is never escaped again.
_KEPT_IN_CREDENTIALS = "%!$&'()*+,;=:"
_KEPT_IN_PATH = _KEPT_IN_CREDENTIALS + "/?@[]{}|^"


class Target(msgspec.Struct, frozen=True):
    """A URL's parts, in ASCII. `path` includes the query; `address` is set for a literal host."""

    scheme: str
    credentials: str
    host: str
    address: Address | None
    port: int
    path: str
    authority: str
    origin: str

    def url(self, credentials: str) -> str:
        at = "@" if credentials else ""
        return f"{self.scheme}://{credentials}{at}{self.authority}{self.path}"


def parse_target(url: str) -> Target:
    """Raises a ValueError that quotes nothing of the URL, since any part may hold a token."""
    if not url.isprintable():
        raise ValueError("remove the line breaks and invisible characters")
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError("write it as scheme://host[:port]/path, such as https://example.com/hook")
    scheme = parts["scheme"].lower()
    port = int(parts["port"] or _DEFAULT_PORTS[scheme])
    if not 0 < port < 65536:
        raise ValueError("the port must be from 1 to 65535")
    try:
        host, address = _parse_host(parts["host"])
    except ValueError:
        raise ValueError("the host must be a domain name, or an IP address in full") from None
    authority = bracket(host) + ("" if port == _DEFAULT_PORTS[scheme] else f":{port}")
    path = quote(parts["path"] or "", _KEPT_IN_PATH)
    return Target(
        scheme=scheme,
        credentials=quote(parts["credentials"] or "", _KEPT_IN_CREDENTIALS),
        host=host,
        address=address,
        port=port,
        path=path if path.startswith("/") else f"/{path}",
        authority=authority,
        origin=f"{scheme}://{authority}",
    )


def bracket(host: str) -> str:
    """The host as it is written before a port."""
    return f"[{host}]" if ":" in host else host


def _parse_host(text: str) -> tuple[str, Address | None]:
    if text.startswith("[") and text.endswith("]"):
        address = IPv6Address(text[1:-1])
        return str(address), address
    # Label by label, because IDNA forbids the underscores that some real ASCII names have.
    labels = idna.uts46_remap(text, std3_rules=False).split(".")
    host = ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)
    name = _NAME.fullmatch(host)
    if name is None or len(host.removesuffix(".")) > _MAX_NAME_CHARS:
        raise ValueError("not a domain name")
    # Resolvers read `127.1` and `0x7f000001` as addresses. Only four plain decimals pass here.
    return host, IPv4Address(host) if _NUMBER.fullmatch(name["last"]) else None
