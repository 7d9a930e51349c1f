"""Puts what msgspec says of a bad input into words that tell its writer what to do.

msgspec's errors have no attributes, only a message. This module is all that Pombo knows of that
wording, and tests/domain/test_refusal.py fails if a new version changes it.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple, get_args

from msgspec import inspect

from pombo import models

# What to say of text that does not match the pattern of one of these types.
_FIXES_BY_TYPE = {
    models.AccountId: "use only letters, digits and ._-:@+|, and at least one",
    models.TypeName: "use only letters, digits and ._-:/, and at least one",
    models.TypePattern: "use only letters, digits and ._-:/, with * at the end for a prefix",
    models.Label: "it cannot be empty or hold control characters",
    models.Tag: "a tag cannot be empty, hold control characters, or start or end with a space",
    models.Description: "it cannot hold a NUL character",
}
_FIXES_BY_PATTERN = {repr(get_args(kind)[1].pattern): fix for kind, fix in _FIXES_BY_TYPE.items()}

_TIME = "a time with its zone, such as 2026-03-01T09:30:00Z"
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "datetime": _TIME,
}
# The first pattern that matches a whole message gives its words.
_REWORDINGS = {
    r"Expected `\w+` of length >= 1": "it cannot be empty",
    r"Expected `str` of length >= (\d+)": r"use at least \1 characters",
    r"Expected `str` of length <= (\d+)": r"use at most \1 characters",
    r"Expected `\w+` of length >= (\d+)": r"give at least \1 items",
    r"Expected `\w+` of length <= (\d+)": r"give at most \1 items",
    r"Expected `\w+` >= (\S+)": r"give \1 or more",
    r"Expected `\w+` <= (\S+)": r"give \1 or less",
    r"Expected `\w+` > (\S+)": r"give more than \1",
    r"Expected `\w+` < (\S+)": r"give less than \1",
    r"Expected `datetime` with a timezone component": f"give {_TIME}",
    r"Invalid (RFC3339 encoded datetime|epoch timestamp)": f"give {_TIME}",
    r"(Number|Integer value|Timestamp is) out of range ?": "the number is too large",
}

_PLACE = re.compile(r" - at (?:`key` in )?`\$\.?([\w.\[\]]*)`\Z")
_PATTERN_MISMATCH = "Expected `str` matching regex "
_WRONG_TYPE = re.compile(r"Expected `([\w |]+)`, got `(\w+)`")
_MISSING = re.compile(r"Object missing required field `(\w+)`")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_LONGEST_TYPO = 100

# Describing a type takes about a millisecond, and a batch can have a thousand bad events.
_type_info = cache(inspect.type_info)


class InputFault(NamedTuple):
    field: str  # Empty for the input as a whole.
    text: str


def read_fault(message: str, pattern_fix: str | None = None, shape: Any = Any) -> InputFault:
    """Split the message of a `msgspec.ValidationError`, and put it into words.

    With `shape`, the type that the input should have had, the words can list what is allowed.
    """
    place = _PLACE.search(message)
    field, text = (place[1], message[: place.start()]) if place else ("", message)
    if missing := _MISSING.fullmatch(text):
        return InputFault(f"{field}.{missing[1]}".lstrip("."), "it is required")
    if text.startswith(_PATTERN_MISMATCH):
        usual = _FIXES_BY_PATTERN.get(text.removeprefix(_PATTERN_MISMATCH))
        text = pattern_fix or usual or "it is not in the form that this field needs"
    elif unknown := _UNKNOWN.fullmatch(text):
        names = [each.encode_name for kind in _types_at(shape, field) for each in _fields(kind)]
        text = f"There is no field `{unknown[1]}`{suggestion(unknown[1], names)}"
    elif text.startswith("Invalid enum value "):
        kinds = [kind for kind in _types_at(shape, field) if isinstance(kind, inspect.LiteralType)]
        allowed = ", ".join(str(value) for kind in kinds for value in kind.values)
        text = f"use one of {allowed}" if allowed else "it is not one of the allowed values"
    else:
        text = _reworded(text)
    return InputFault(field, text)


def suggestion(typed: str, names: Iterable[str]) -> str:
    """The end of a sentence about an unknown name, if a known one is close to it."""
    close = get_close_matches(typed[:_LONGEST_TYPO].lower(), list(names), n=1)
    return f", but there is `{close[0]}`" if close else ""


def _reworded(text: str) -> str:
    if wrong := _WRONG_TYPE.fullmatch(text):
        wanted = " or ".join(_TYPE_WORDS.get(name, name) for name in wrong[1].split(" | "))
        given = "a fraction" if wrong[2] == "float" else _TYPE_WORDS.get(wrong[2], wrong[2])
        return f"give {wanted}, not {given}"
    for pattern, words in _REWORDINGS.items():
        if found := re.fullmatch(pattern, text):
            return found.expand(words)
    return text


def _types_at(shape: Any, field: str) -> list[inspect.Type]:
    """The types that a value may have at a place such as `events[3].type`."""
    kinds = alternatives(_type_info(shape))
    for step in re.findall(r"\[[^\]]*\]|\w+", field):
        kinds = [each for kind in kinds for each in alternatives(_step_into(kind, step))]
    return kinds


def _step_into(kind: inspect.Type, step: str) -> inspect.Type:
    if isinstance(kind, inspect.DictType):
        return kind.value_type
    if isinstance(kind, inspect.CollectionType):
        return kind.item_type
    found = (each.type for each in _fields(kind) if each.encode_name == step)
    return next(found, inspect.AnyType())


def _fields(kind: inspect.Type) -> tuple[inspect.Field, ...]:
    return kind.fields if isinstance(kind, inspect.StructType) else ()


def alternatives(kind: inspect.Type) -> list[inspect.Type]:
    """The members of a union, or else the one type."""
    if isinstance(kind, inspect.Metadata):
        return alternatives(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [each for member in kind.types for each in alternatives(member)]
    return [kind]
