"""An upper bound on the work that a JSON Schema can ask for, read from the schema alone.

A schema's *weight* is the most steps that a check can take for each byte of data, where a step is
about one comparison. A schema that can do more than linear work, or that this module cannot follow,
has an infinite weight. The bound only decides where a check runs, never whether it passes.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

_STEPS_TO_READ = 15  # Parsing the data, and handing its longest integers to the validator.

# These limits keep both the weighing and the compiling short. A schema that refers to itself
# always exceeds the depth.
_MAX_DEPTH = 40
_MAX_PARTS = 5000  # Counting a part again for each reference to it.
_MAX_PATTERN_STATES = 20_000  # Of all patterns together.
_STATES_TO_COMPILE = 200  # Even the smallest pattern takes as long to compile as this many states.

# The keywords that hold one schema or a list of them, and those that hold a schema for each name.
_APPLIED = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "propertyNames"),
}
_APPLIED_BY_NAME = {"dependentSchemas", "dependencies"}
_DEFINITIONS = {"$defs", "definitions"}
_ANNOTATIONS = {"title", "description", "$comment", "default", "example", "examples"}
_UNBOUNDED = {"$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties"}
# Below the root, these change what a reference or a keyword means.
_NEW_SCOPE = {"$id", "id", "$schema"}
_UNBOUNDED_FORMATS = ("regex", "idn-hostname", "idn-email")
# `multipleOf` uses exact fractions, which have 600 digits for 1e308 over 1e-300. `uniqueItems`
# compares in pairs the items whose hashes collide; its weight holds for the small data it allows.
_SLOW = {"format": 10, "multipleOf": 2000, "uniqueItems": 500}

_POINTER = re.compile(r"#(/[^/%~]+)+")
_COUNT = re.compile(r"(?P<after_group>(?<=[)}?*+]))?\{(?:[0-9]{1,4},)?(?P<most>[0-9]{1,4}),?\}")
_FLAGS_OR_UNICODE_CLASS = re.compile(r"\(\?(?!:)|\\[pP]")


class _Unbounded(Exception):
    pass


class Cost:
    """The weight of a valid schema, and whether it chooses among alternatives."""

    def __init__(self, document: Any) -> None:
        self.has_alternatives = False
        self._root = document
        self._parts = self._pattern_states = 0
        try:
            self.weight: float = _STEPS_TO_READ + self._weigh(document, 0)
        except _Unbounded:
            self.weight = math.inf

    def _weigh(self, schema: Any, depth: int) -> int:
        self._count_part(depth)
        if isinstance(schema, list):
            return sum(self._weigh(each, depth + 1) for each in schema)
        if not isinstance(schema, dict):
            return 1
        return 1 + sum(self._keyword(name, value, depth) for name, value in schema.items())

    def _keyword(self, name: str, value: Any, depth: int) -> int:
        if name in _ANNOTATIONS:
            return 0
        if name in _UNBOUNDED or (name in _NEW_SCOPE and depth):
            raise _Unbounded
        if name == "format" and value in _UNBOUNDED_FORMATS:
            raise _Unbounded
        if name == "$ref":
            return self._weigh(self._resolve(value), depth + 1)
        if name == "pattern" and isinstance(value, str):
            return self._pattern(value)
        if name in _APPLIED:
            self.has_alternatives |= name in ("anyOf", "oneOf")
            return self._weigh(value, depth + 1)
        if isinstance(value, dict):
            weights = (self._weigh(each, depth + 1) for each in value.values())
            if name == "properties":  # Each byte of the data is under one property at most.
                return len(value) + max(weights, default=0)
            if name == "patternProperties":
                return sum(weights) + sum(map(self._pattern, value))
            if name in _APPLIED_BY_NAME:
                return sum(weights)
            if name in _DEFINITIONS:
                list(weights)  # They count towards the limits, but only a reference applies them.
                return 0
        return _SLOW.get(name) or self._count_values(value, depth)

    def _count_values(self, value: Any, depth: int) -> int:
        """The size of a plain value, such as the list of an `enum`."""
        self._count_part(depth)
        if isinstance(value, dict | list):
            inside: Iterable[Any] = value.values() if isinstance(value, dict) else value
            return 1 + sum(self._count_values(each, depth + 1) for each in inside)
        # Numbers beyond 64 bits are compared as exact fractions.
        is_huge = isinstance(value, int | float) and abs(value) >= 2**64
        return _SLOW["multipleOf"] if is_huge else 1

    def _count_part(self, depth: int) -> None:
        self._parts += 1
        if depth > _MAX_DEPTH or self._parts > _MAX_PARTS:
            raise _Unbounded

    def _resolve(self, reference: Any) -> Any:
        if not (isinstance(reference, str) and _POINTER.fullmatch(reference)):
            raise _Unbounded
        target = self._root
        for key in reference.split("/")[1:]:
            if not isinstance(target, dict) or key not in target:
                raise _Unbounded
            target = target[key]
            if isinstance(target, dict) and any(isinstance(target.get(k), str) for k in _NEW_SCOPE):
                raise _Unbounded
        return target

    def _pattern(self, pattern: str) -> int:
        """At worst, every state of the pattern's automaton is visited for each byte."""
        if len(pattern) > _MAX_PATTERN_STATES or _FLAGS_OR_UNICODE_CLASS.search(pattern):
            raise _Unbounded
        counts = list(_COUNT.finditer(pattern))
        if len(counts) != pattern.count("{"):
            raise _Unbounded
        states = len(pattern) + sum(int(count["most"]) for count in counts)
        for count in counts:
            if count["after_group"] is not None:
                states = min(states * max(1, int(count["most"])), _MAX_PATTERN_STATES + 1)
        self._pattern_states += states + _STATES_TO_COMPILE
        if self._pattern_states > _MAX_PATTERN_STATES:
            raise _Unbounded
        return states
