"""Reading a connection URL as libpq would, into one URL for each host that asyncpg accepts."""

import configparser
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

from msgspec import Struct

from pombo.store.driver import StoreError
from pombo.store.postgres import tls
from pombo.store.postgres.tls import Tls

_CONNECT_TIMEOUT_S = 5
_URL = re.compile(r"postgres(?:ql)?://(?:([^/?]*)@)?([^/?#@]*)(/[^?#@]*)?(?:\?([^#]*))?")
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{1,5})?")
# For other clients: asyncpg would pass these on to the server, which refuses them.
_NOT_OURS = re.compile(
    "keepalives.*|load_balance_hosts|pgbouncer|sslcompression|sslsni|target_session_attrs"
    f"|tcp_user_timeout|{'|'.join(tls.VARIABLES)}"
)


class Location(Struct):
    name: str  # Without the user, the password and the options.
    urls: list[str]
    connect_timeout_s: int
    tls: dict[str, Tls]  # By URL.


def locate(url: str) -> Location:
    # A password with an unescaped / or ? lands in another part, so no message quotes any part.
    malformed = StoreError(
        "database: the URL should read postgresql://USER:PASSWORD@HOST:PORT/NAME. "
        "In a password, write / as %2F and ? as %3F."
    )
    if not (parts := _URL.fullmatch(url.strip())):
        raise malformed
    login, host_list, path, query = parts.groups("")
    options = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
    hosts = host_list.split(",")
    if not host_list and "host" in options:
        hosts = _hosts_in_options(options)
    if not (all(map(_HOST.fullmatch, hosts)) and all(map(str.isidentifier, options))):
        raise malformed
    timeout_s = options.pop("connect_timeout", "0")
    if not timeout_s.isdecimal():
        raise StoreError("database: connect_timeout must be a whole number of seconds.")

    login = login and ":".join(quote(unquote(each), "") for each in login.split(":", 1)) + "@"
    query = urlencode({name: v for name, v in options.items() if not _NOT_OURS.fullmatch(name)})
    given, by_url = _with_defaults(options), {}
    for host in hosts:
        on_socket = unquote(host or given.get("host", "/")).startswith("/")
        by_url[f"postgresql://{login}{host}{path}?{query}"] = tls.choose(given, on_socket)
    return Location(
        name=f"postgresql://{','.join(hosts)}{path}",
        urls=list(by_url),
        connect_timeout_s=int(timeout_s) or _CONNECT_TIMEOUT_S,
        tls=by_url,
    )


def _with_defaults(options: dict[str, str]) -> dict[str, str]:
    """The URL comes first, then the service that it names, then the environment."""
    variables = tls.VARIABLES | {"host": "PGHOST"}
    sources = [{name: os.environ.get(variable, "") for name, variable in variables.items()}]
    if "service" in options:
        services = configparser.ConfigParser(interpolation=None)
        try:
            services.read(os.getenv("PGSERVICEFILE") or Path.home() / ".pg_service.conf")
            sources.append(dict(services.items(options["service"])))
        except (configparser.Error, RuntimeError):
            raise StoreError("database: the service file does not define that service.") from None
    return {name: value for each in (*sources, options) for name, value in each.items() if value}


def _hosts_in_options(options: dict[str, str]) -> list[str]:
    """`?host=a,b&port=1,2`, which is also how a socket's directory is usually given."""
    names = options.pop("host").split(",")
    ports = options.pop("port", "5432").split(",")
    return [
        f"{quote(name, '')}:{ports[min(number, len(ports) - 1)]}"
        for number, name in enumerate(names)
    ]
