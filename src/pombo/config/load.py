"""Merges flags over variables over the file, and traces a fault back to the one that set it."""

import re
import ssl
from collections.abc import Mapping
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pombo.config import sources
from pombo.config.settings import ConfigError, Settings
from pombo.config.sources import Key, Value
from pombo.rules.signatures import SignatureScheme

_LOOPBACK = ("127.0.0.0/8", "::1/128")
# msgspec ends a message with the table or key at fault; a table's own checks begin with the key.
_FAULT = re.compile(
    r"(?:`?(?P<key>policies\..+?|[a-z_.]+)`?: )?(?P<text>.*?)(?: - at `\$\.?(?P<at>.*)`)?", re.S
)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.S)
_PATTERN_HINTS = {
    "accent": 'write a colour as "#4f46e5"',
    "frame_ancestors": 'give one origin in each item, such as "https://app.example.com"',
}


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
        settings = _convert(_merge(values))
        _check_node(settings)
        _check_files(settings)
    except ValueError as error:
        key, text = _explain(str(error))
        raise ConfigError(f"{_source_of(key, values)}: {'.'.join(key)}: {text}") from None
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


def _convert(merged: dict[str, Any]) -> Settings:
    # msgspec's messages leave out the keys of a dict, so these entries are tried one by one.
    for section, kind in (("policies", dict), ("signatures", SignatureScheme)):
        entries = merged.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            try:
                msgspec.convert(entry, kind)
            except ValueError as error:
                text, _, at = str(error).partition(" - at `$")
                raise ValueError(f"{text} - at `$.{section}.{name}{at or '`'}") from None
    return msgspec.convert(merged, Settings, strict=False)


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


def _explain(message: str) -> tuple[Key, str]:
    fault = _FAULT.fullmatch(message)
    assert fault is not None  # Every part of the pattern is optional.
    path = re.sub(r"\[.*?\]", "", f"{fault['at'] or ''}.{fault['key'] or ''}")
    key = tuple(filter(None, path.split(".")))
    if "matching regex" in fault["text"]:
        return key, _PATTERN_HINTS.get(key[-1], "give one line of text, not an empty one")
    unknown = _UNKNOWN.fullmatch(fault["text"])
    if unknown is None:
        return key, fault["text"]
    known = [field.name for field in getattr(sources.type_at(key), "fields", ())]
    close = get_close_matches(unknown[1].lower(), known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
    return (*key, unknown[1]), f"unknown key; {hint}"


def _source_of(key: Key, values: list[Value]) -> str:
    """The last source to set the key or, for a key left at its default, its nearest neighbour."""
    for depth in range(len(key), 0, -1):
        for value in values[::-1]:
            if value.key[:depth] == key[:depth]:
                return value.source
    return "the defaults"
