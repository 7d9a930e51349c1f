"""Reading a connection URL as libpq would, into its options for each host."""

import configparser
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

from msgspec import Struct
from psycopg.pq import Conninfo

from pombo.store.driver import StoreError
from pombo.store.postgres import tls

_CONNECT_TIMEOUT_S = 5
_URL = re.compile(r"postgres(?:ql)?://(?:([^/?]*)@)?([^/?#@]*)(/[^?#@]*)?(?:\?([^#]*))?")
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{1,5})?")
_KEYWORDS = {option.keyword.decode() for option in Conninfo.get_defaults()}
# Pombo chooses the host by itself, and `pgbouncer` is an option of other clients.
_IGNORED = ("load_balance_hosts", "target_session_attrs", "pgbouncer")


class Location(Struct):
    name: str  # Without the user, the password and the options.
    hosts: list[dict[str, str]]  # libpq's options for each.
    connect_timeout_s: int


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

    user, _, password = map(unquote, login.partition(":"))
    in_url = {"user": user, "password": password, "dbname": unquote(path[1:])}
    common = _for_libpq(options) | tls.overrides(_with_defaults(options)) | _given(in_url)
    return Location(
        name=f"postgresql://{','.join(hosts)}{path}",
        hosts=[common | _host_and_port(host) for host in hosts],
        connect_timeout_s=int(timeout_s) or _CONNECT_TIMEOUT_S,
    )


def _for_libpq(options: dict[str, str]) -> dict[str, str]:
    """An option that libpq does not know is taken to be one of the server's settings."""
    known, flags = {}, options.get("options", "")
    for name, value in options.items():
        if name in _IGNORED:
            continue
        if name in _KEYWORDS:
            known[name] = value
        else:
            flags += f" -c {name}=" + re.sub(r"[\s\\]", r"\\\g<0>", value)
    return _given(known | {"options": flags.strip(), "client_encoding": "UTF8"})


def _host_and_port(host: str) -> dict[str, str]:
    name, port = re.split(r"(?::(\d+))?$", host)[:2]
    return _given({"host": unquote(name).strip("[]"), "port": port})


def _given(options: dict[str, str]) -> dict[str, str]:
    """libpq has defaults for those that are left out."""
    return {name: value for name, value in options.items() if value}


def _with_defaults(options: dict[str, str]) -> dict[str, str]:
    """The URL comes first, then the service that it names, then the environment."""
    sources = [{name: os.environ.get(variable, "") for name, variable in tls.VARIABLES.items()}]
    if service := options.get("service") or os.getenv("PGSERVICE"):
        services = configparser.ConfigParser(interpolation=None)
        try:
            services.read(os.getenv("PGSERVICEFILE") or Path.home() / ".pg_service.conf")
            sources.append(dict(services.items(service)))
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
