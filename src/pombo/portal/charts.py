"""The geometry of a bar chart, in a box 100 high with one unit of width for each bar."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

# A single failure among thousands of successes must still show.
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
    """Two series, one stacked on the other."""
    pairs = list(zip_longest(lower, upper, fillvalue=0))
    top = max(map(sum, pairs))

    def height(amount: int) -> float:
        return round(max(_THINNEST, (100 - _THINNEST) * amount / top), 1) if amount else 0

    return Bars(top, [Bar(low, high, height(low), height(high)) for low, high in pairs])
