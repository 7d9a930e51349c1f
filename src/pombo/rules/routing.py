"""Which endpoints an event is for: by environment, type and filter."""

from typing import Any

from pombo.domain.matching import Values
from pombo.domain.records import Endpoint
from pombo.domain.refusal import invalid
from pombo.models import Scalar


def wants_type(endpoint: Endpoint, event_type: str) -> bool:
    return endpoint.event_types is None or endpoint.type_patterns.match(event_type)


def wants_data(endpoint: Endpoint, data: Any) -> bool:
    """For one endpoint. To ask several, make the data's `Values` once and match each filter."""
    return endpoint.data_filter.match(Values(data))


def tidy_types(event_types: list[str] | None) -> list[str] | None:
    return event_types and list(dict.fromkeys(event_types))


def tidy_filter(paths: dict[str, list[Scalar]] | None) -> dict[str, list[Scalar]] | None:
    for path in paths or ():
        if not all(path.split(".")):
            raise invalid("filter", 'a path is keys joined by single dots, such as "order.status".')
    return paths or None


def subscription(endpoint: Endpoint) -> tuple[set[str], dict[tuple[str, ...], set[Any]]]:
    """Equal for two endpoints that take the same events, in whatever order they list them."""
    return set(endpoint.event_types or ["*"]), endpoint.data_filter.allowed
