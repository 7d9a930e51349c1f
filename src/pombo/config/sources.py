"""Reads the three sources of settings into one shape, remembering where each value came from."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import inspect

from pombo import models
from pombo.config.settings import ConfigError, Settings

Key = tuple[str, ...]

_PREFIX = "POMBO_"
_MAX_FILE_BYTES = 1024 * 1024
_SECRETS = ("api_key", "secret_key", "old_secret_key", "database")
_PATHS = {("data_dir",), ("network", "ca_file"), ("portal", "logo")}


class Value(NamedTuple):
    key: Key
    value: Any
    source: str


def from_flags(flags: Mapping[str, Any]) -> Iterator[Value]:
    """A flag that is None was not given."""
    for name, value in flags.items():
        if value is not None:
            yield Value((name,), value, f"--{name.replace('_', '-')}")


def _read_text(path: Path, source: str) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigError(f"{source}: a configuration file can be 1 MiB at most")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{source}: it is not UTF-8; save it with that encoding") from None


def from_file(path: Path) -> Iterator[Value]:
    try:
        table = tomllib.loads(_read_text(path, str(path)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: it is not valid TOML: {error}") from None
    for key, value in _leaves((), table):
        if key in _PATHS and isinstance(value, str):
            value = str(path.parent / value)
        yield Value(key, value, str(path))


def from_variables(environ: Mapping[str, str]) -> Iterator[Value]:
    yield from _from_secret_files(environ)
    for name, text in sorted(environ.items()):
        key = tuple(name.removeprefix(_PREFIX).lower().split("__"))
        if name.startswith(_PREFIX) and _is_setting(key, text):
            try:
                value = _parse(text.strip(), type_at(key))
            except (ValueError, RecursionError) as error:
                raise ConfigError(f"{name}: {'.'.join(key)}: not valid JSON: {error}") from None
            yield from (Value(*leaf, name) for leaf in _leaves(key, value))


def _from_secret_files(environ: Mapping[str, str]) -> Iterator[Value]:
    """POMBO_API_KEY_FILE, for one, names a file that holds the value of POMBO_API_KEY."""
    for setting in _SECRETS:
        variable = f"{_PREFIX}{setting.upper()}"
        if path := environ.get(name := f"{variable}_FILE", "").strip():
            if environ.get(variable, "").strip():
                raise ConfigError(f"{name}: {variable} is set too; use one of them")
            yield Value((setting,), _read_text(Path(path), f"{name}: {path}").strip(), name)


def type_at(key: Key) -> inspect.Type | None:
    """The type of a setting, or None if there is no such setting."""
    kind: inspect.Type | None = inspect.type_info(Settings)
    for depth, name in enumerate(key):
        if depth == 1 and key[0] == "policies":
            kind = inspect.type_info(models.Policy)
        elif isinstance(kind, inspect.StructType):
            kind = next((field.type for field in kind.fields if field.name == name), None)
        else:
            kind = kind.value_type if isinstance(kind, inspect.DictType) else None
    return kind


def _is_setting(key: Key, text: str) -> bool:
    # Compose files pass unset variables on as empty ones, and Kubernetes gives every pod
    # POMBO_PORT=tcp://... as soon as a service is named pombo.
    if not text.strip() or (key == ("port",) and text.startswith("tcp://")):
        return False
    # Other programs use the POMBO_ prefix too, so unknown names are ignored. A name with `__` can
    # only be meant as a setting, so it is kept, and reported if it is misspelt.
    return len(key) > 1 or key[0] in Settings.__struct_fields__


def _parse(text: str, kind: inspect.Type | None) -> Any:
    if isinstance(kind, inspect.StructType | inspect.DictType):
        return json.loads(text)
    if isinstance(kind, inspect.CollectionType):
        if text.startswith("["):
            return json.loads(text)
        return [item.strip() for item in text.split(",") if item.strip()]
    return text


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict) and (value or not key):
        for name, inner in value.items():
            yield from _leaves((*key, name), inner)
    else:
        yield key, value
