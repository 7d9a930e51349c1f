"""Which endpoints an event is for: by environment, type, channel and filter."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pombo.domain.matching import Values
from pombo.domain.records import Endpoint


def wants_type(endpoint: Endpoint, event_type: str) -> bool:
    return endpoint.event_types is None or endpoint.type_patterns.match(event_type)


def wants_channels(endpoint: Endpoint, channels: Collection[str]) -> bool:
    """An endpoint with no channels takes every event. One with channels needs one in common."""
    return endpoint.channels is None or any(name in channels for name in endpoint.channels)


def wants_data(endpoint: Endpoint, data: Any) -> bool:
    """For one endpoint. To ask several, make the data's `Values` once and match each filter."""
    return endpoint.data_filter.match(Values(data))


def without_repeats(names: list[str] | None) -> list[str] | None:
    return names and list(dict.fromkeys(names))


class Subscription(NamedTuple):
    types: set[str]
    paths: dict[tuple[str, ...], set[Any]]
    channels: set[str]  # Empty for an endpoint that takes all.


def subscription(endpoint: Endpoint) -> Subscription:
    """Equal for two endpoints that take the same events, in whatever order they list them."""
    types, channels = set(endpoint.event_types or ["*"]), set(endpoint.channels or ())
    return Subscription(types, endpoint.data_filter.allowed, channels)
