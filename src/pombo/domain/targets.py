"""The one parser of URLs, so that the URL that is judged is the URL that is requested."""

import base64
import re
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import quote, unquote_to_bytes

import idna
import msgspec

Address = IPv4Address | IPv6Address

_DEFAULT_PORTS = {"http": 80, "https": 443, "amqp": 5672, "amqps": 5671}
# Each protocol's scheme without TLS, and with it.
HTTP = ("http", "https")
AMQP = ("amqp", "amqps")
ANY = (*HTTP, *AMQP)
_URL = re.compile(
    r"(?P<scheme>(?ai:https?|amqps?))://"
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
# These are saved as they were typed, but servers such as Tomcat refuse them in a request.
_ESCAPED_WHEN_SENT = re.compile(r"[{}|^]|%(?![0-9A-Fa-f]{2})")
# The first / ? # or \ ends the host. If one is in a password, the user name is read as the host.
_AT_AFTER_HOST = re.compile(r"[^/]*//(?P<authority>[^/?#\\]*)(?P<between>[/?#\\][^@]*)@")


class UnescapedCredentials(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "the user name or password seems to hold a #, /, ? or \\, which ends the host. Write "
            "it as %23, %2F, %3F or %5C. If the @ is part of the path, write that as %40"
        )


class Target(msgspec.Struct, frozen=True):
    """A URL's parts, in ASCII. `address` is set for a literal host.

    `path` includes the query, and is the form that is saved. `sent_path` is the form in a request.
    """

    scheme: str
    credentials: str
    host: str
    address: Address | None
    port: int
    path: str
    sent_path: str
    authority: str
    origin: str

    def url(self, credentials: str) -> str:
        at = "@" if credentials else ""
        return f"{self.scheme}://{credentials}{at}{self.authority}{self.path}"

    def basic_token(self) -> str:
        """What follows `Basic` in an Authorization header, or nothing if there is no login."""
        user, _, password = self.credentials.partition(":")
        login = unquote_to_bytes(f"{user}:{password}")
        return base64.b64encode(login).decode() if self.credentials else ""


def parse_target(url: str, schemes: tuple[str, ...] = HTTP) -> Target:
    """Raises a ValueError that quotes nothing of the URL, since any part may hold a token."""
    if not url.isprintable():
        raise ValueError("remove the line breaks and invisible characters")
    parts = _URL.fullmatch(url)
    if late_at := _AT_AFTER_HOST.match(url):
        # A saved URL always parses and has no fragment, so this never refuses one.
        has_password = ":" in late_at["authority"]
        if late_at["between"][0] in "#\\" or (parts is None and has_password):
            raise UnescapedCredentials
    if parts is None or parts["scheme"].lower() not in schemes:
        example = "amqps://example.com/vhost" if schemes == AMQP else "https://example.com/hook"
        raise ValueError(f"write it as scheme://host[:port]/path, such as {example}")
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
    path = path if path.startswith("/") else f"/{path}"
    return Target(
        scheme=scheme,
        credentials=quote(parts["credentials"] or "", _KEPT_IN_CREDENTIALS),
        host=host,
        address=address,
        port=port,
        path=path,
        sent_path=_ESCAPED_WHEN_SENT.sub(lambda found: quote(found[0]), path),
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
