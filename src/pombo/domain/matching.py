"""Type patterns, filters and an event's data, each prepared once so that a match is a lookup."""

import struct
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from pombo.models import Scalar

_pack_float = struct.Struct("d").pack


class TypePatterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._names: set[str] = set()
        # Sorted, and none starts with another. Only the last one that sorts before a type, or is
        # equal to it, can then be a prefix of that type.
        self._prefixes: list[str] = []
        for pattern in sorted(patterns):  # `*` sorts before every character of a type.
            if not pattern.endswith("*"):
                self._names.add(pattern)
            elif not (self._prefixes and pattern.startswith(self._prefixes[-1])):
                self._prefixes.append(pattern[:-1])

    def match(self, event_type: str) -> bool:
        if event_type in self._names:
            return True
        after = bisect_right(self._prefixes, event_type)
        return after > 0 and event_type.startswith(self._prefixes[after - 1])


def type_range(pattern: str) -> tuple[str, str]:
    """A type matches the pattern if it sorts at or after the first text, and before the second."""
    if pattern.endswith("*"):
        return pattern[:-1], f"{pattern[:-1]}~"  # `~` sorts after every character of a type.
    return pattern, f"{pattern}!"  # And `!` before them all.


class Values:
    """The values found at one path in an event's data. Lists are flattened into their items.

    Each part of the data is read once at most, however many filters and paths ask about it.
    """

    def __init__(self, *found: Any) -> None:
        self.scalars: set[Hashable] = set()
        self._objects: list[dict[str, Any]] = []
        self._by_key: Mapping[str, Any] | None = None
        self._below: dict[str, Values] = {}
        # Not by recursion, because data can be nested more deeply than Python can recurse.
        lists: list[Iterable[Any]] = [found]
        while lists:
            for value in lists.pop():
                if isinstance(value, dict):
                    self._objects.append(value)
                elif isinstance(value, list):
                    lists.append(value)
                else:
                    self.scalars.add(identity(value))

    def below(self, key: str) -> "Values | None":
        if key not in self._below:
            if self._by_key is None:
                self._by_key = _merge(self._objects)
            if key not in self._by_key:
                return None
            self._below[key] = Values(self._by_key[key])
        return self._below[key]


def _merge(objects: list[dict[str, Any]]) -> Mapping[str, Any]:
    """Combine objects into one, in which each key has the values that it had in any of them."""
    if len(objects) == 1:
        return objects[0]
    merged = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            merged[key].append(value)
    return merged


class Filter:
    def __init__(self, paths: Mapping[str, list[Scalar]]) -> None:
        self.allowed = {
            tuple(path.split(".")): set(map(identity, values)) for path, values in paths.items()
        }

    def match(self, data: Values) -> bool:
        for keys, allowed in self.allowed.items():
            values = data
            for key in keys:
                if (below := values.below(key)) is None:
                    return False
                values = below
            if allowed.isdisjoint(values.scalars):  # This reads the smaller of the two sets.
                return False
        return True


def identity(value: Scalar) -> Hashable:
    """A set key that is equal for scalars that are equal in JSON: 1 equals 1.0, but not true.

    Numbers become bytes. Their own hashes are predictable, so data could hold thousands that
    collide, and make filling a set take quadratic time.
    """
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int) and (abs(value) > sys.float_info.max or float(value) != value):
        return b"%#x" % value  # No float is equal to it. This is longer than a float's 8 bytes.
    return _pack_float(value + 0.0)  # The sum turns -0.0 into 0.0.
