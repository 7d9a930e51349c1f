"""Works out the bars of a chart. A chart is 100 units high, and each bar is one unit wide."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

# The least height of a bar, so that one failure among thousands of successes still shows.
_THINNEST = 3


class Bar(Struct):
    lower: int
    upper: int
    lower_height: float
    upper_height: float


class Bars(Struct):
    top: int
    bars: list[Bar]


def bars(lower: Sequence[int], upper: Sequence[int] = ()) -> Bars:
    """Stack the `upper` series on the `lower` one, scaled so that the tallest bar fits."""
    pairs = list(zip_longest(lower, upper, fillvalue=0))
    top = max(map(sum, pairs))

    def height(amount: int) -> float:
        return round(max(_THINNEST, (100 - _THINNEST) * amount / top), 1) if amount else 0

    return Bars(top, [Bar(low, high, height(low), height(high)) for low, high in pairs])
