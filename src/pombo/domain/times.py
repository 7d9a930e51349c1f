"""Every time and duration inside Pombo is a whole number of microseconds; times are since 1970."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

MILLISECOND = 1000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?")
_PARTS = re.compile(f"(?:{_PART.pattern})+")
_MAX_CHARS = 200
_LONGEST = 36_500 * DAY


def parse_duration(text: str) -> int:
    """Read "500ms", "1.5h" or "2h36m"."""
    text = text.strip().lower()
    if len(text) > _MAX_CHARS or not _PARTS.fullmatch(text):
        raise ValueError('write a duration as a number and a unit, such as "500ms", "30s" or "7d"')
    total = int(sum(Decimal(count) * _UNITS[unit] for count, unit in _PART.findall(text)))
    if total > _LONGEST:
        raise ValueError("a duration can be 36500d at most")
    return total


def format_duration(duration: int) -> str:
    parts = []
    for unit, length in _UNITS.items():
        if duration >= (2 * DAY if unit == "d" else length):  # One day reads better as "24h".
            count, duration = divmod(duration, length)
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(0, 0, time)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def next_midnight(now: int) -> int:
    return now - now % DAY + DAY
