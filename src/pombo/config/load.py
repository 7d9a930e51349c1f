"""Merges the settings from flags, variables and the file, and names an error's source."""

import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pombo.config import sources, tables
from pombo.config.settings import ConfigError, Settings
from pombo.config.sources import Key, Value

_LOOPBACK = ("127.0.0.0/8", "::1/128")


def load_settings(
    flags: Mapping[str, Any], config_file: str | Path | None, environ: Mapping[str, str]
) -> Settings:
    """Raises ConfigError. Writes nothing: `keys.with_keys` fills in the keys that are missing."""
    path = config_file or environ.get("POMBO_CONFIG")
    values = [
        *(sources.from_file(Path(path)) if path else ()),
        *sources.from_variables(environ),
        *sources.from_flags(flags),
    ]
    try:
        settings: Settings = tables.build(_merge(values), Settings)
        with tables.checking(()):
            _check_node(settings)
            _check_files(settings)
    except tables.Fault as fault:
        raise ConfigError(f"{_source_of(fault.key, values)}: {fault}") from None
    return _for_development(settings) if settings.dev else settings


def _merge(values: list[Value]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for (*parents, name), value, _ in values:
        table = merged
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                table[parent] = {}
            table = table[parent]
        table[name] = value
    return merged


def _check_node(settings: Settings) -> None:
    if settings.database is None:
        need = "needs PostgreSQL (--database); a SQLite file is served by one process"
        if settings.workers > 1:
            raise ValueError(f"workers: more than one {need}")
        if settings.role != "all":
            raise ValueError(f'role: "{settings.role}" {need}')
    if settings.dev and not _is_loopback(settings.host):
        raise ValueError("host: --dev listens on loopback only; use 127.0.0.1, or drop --dev")


def _check_files(settings: Settings) -> None:
    if ca_file := settings.network.ca_file:
        try:
            ssl.create_default_context(cafile=ca_file)
        except ssl.SSLError:
            raise ValueError(f"network.ca_file: {ca_file} holds no PEM certificate") from None
        except OSError as error:
            raise ValueError(f"network.ca_file: {ca_file}: {error.strerror}") from None
    if (logo := settings.portal.logo) and not Path(logo).is_file():
        raise ValueError(f"portal.logo: {logo} is not a file")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _for_development(settings: Settings) -> Settings:
    network = replace(settings.network, allow=settings.network.allow + _LOOPBACK, allow_http=True)
    return replace(settings, network=network)


def _source_of(key: Key, values: list[Value]) -> str:
    """The last source that set this key or, if none did, that set a key in the same table."""
    for depth in range(len(key), 0, -1):
        for value in values[::-1]:
            if value.key[:depth] == key[:depth]:
                return value.source
    return "the defaults"
