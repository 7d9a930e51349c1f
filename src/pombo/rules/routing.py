"""Which endpoints an event is for: by environment, type and filter."""

from collections.abc import Iterator
from typing import Any

from pombo.models import Scalar
from pombo.rules.records import Endpoint
from pombo.rules.refusal import invalid


def wants_type(endpoint: Endpoint, event_type: str) -> bool:
    return endpoint.event_types is None or any(
        event_type.startswith(name[:-1]) if name[-1] == "*" else event_type == name
        for name in endpoint.event_types
    )


def wants_data(endpoint: Endpoint, data: Any) -> bool:
    for path, allowed in (endpoint.filter or {}).items():
        wanted = set(map(_identity, allowed))
        if wanted.isdisjoint(map(_identity, _values_at(data, path.split(".")))):
            return False
    return True


def _values_at(data: Any, keys: list[str]) -> Iterator[Scalar]:
    """The scalars that a path leads to. A list, wherever it is met, stands for each of its items.

    It keeps its own stack, because data can be nested more deeply than Python can recurse.
    """
    unvisited = [(data, 0)]
    while unvisited:
        value, depth = unvisited.pop()
        if isinstance(value, list):
            unvisited.extend((item, depth) for item in value)
        elif isinstance(value, dict):
            if depth < len(keys) and keys[depth] in value:
                unvisited.append((value[keys[depth]], depth + 1))
        elif depth == len(keys):
            yield value


def _identity(value: Any) -> tuple[bool, Any]:
    """In JSON 1 is 1.0, as in Python, but it is not true."""
    return isinstance(value, bool), value


def tidy_types(event_types: list[str] | None) -> list[str] | None:
    return event_types and list(dict.fromkeys(event_types))


def tidy_filter(paths: dict[str, list[Scalar]] | None) -> dict[str, list[Scalar]] | None:
    for path in paths or ():
        if not all(path.split(".")):
            raise invalid("filter", 'a path is keys joined by single dots, such as "order.status".')
    return paths or None


def subscription(endpoint: Endpoint) -> tuple[set[str], dict[str, set[Any]]]:
    """Equal for two endpoints that take the same events, in whatever order they list them."""
    paths = {path: set(map(_identity, values)) for path, values in (endpoint.filter or {}).items()}
    return set(endpoint.event_types or ["*"]), paths
