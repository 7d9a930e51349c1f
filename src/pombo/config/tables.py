"""Builds the settings one key at a time, so that the key at fault is always known."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, get_args, get_origin

import msgspec

from pombo.config.sources import Key
from pombo.domain.input_faults import read_fault

# What to say of a key whose text does not match its pattern, where the API has no words for it.
_PATTERN_FIXES = {
    "accent": 'write a colour as "#4f46e5"',
    "frame_ancestors": 'give one origin in each item, such as "https://app.example.com"',
}


class Fault(Exception):
    def __init__(self, key: Key, text: str) -> None:
        super().__init__(f"{'.'.join(key)}: {text}")
        self.key = key


def build(value: Any, kind: Any, key: Key = ()) -> Any:
    """Convert a value to its kind, or raise a Fault."""
    if isinstance(value, dict) and get_origin(kind) is dict:
        return {name: build(each, get_args(kind)[1], (*key, name)) for name, each in value.items()}
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return _build_table(value, kind, key)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Fault(key, read_fault(str(error), _PATTERN_FIXES.get(key[-1]), kind).text) from None


@contextmanager
def checking(table: Key) -> Iterator[None]:
    """Turn the ValueError of one of Pombo's own checks, which reads "key: text", into a Fault."""
    try:
        yield
    except ValueError as error:
        name, _, text = str(error).partition(": ")
        raise Fault((*table, *name.strip("`").split(".")), read_fault(text).text) from None


def _build_table(table: dict[str, Any], kind: type[msgspec.Struct], key: Key) -> msgspec.Struct:
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    for name in table:
        if name not in fields:
            close = get_close_matches(name.lower(), fields, n=1)
            known = ", ".join(fields)
            hint = f"did you mean {close[0]}?" if close else f"the keys here are {known}"
            raise Fault((*key, name), f"unknown key; {hint}")
    for name, field in fields.items():
        if field.required and name not in table:
            raise Fault((*key, name), "it is required")
    values = {name: build(each, fields[name].type, (*key, name)) for name, each in table.items()}
    with checking(key):
        return kind(**values)
