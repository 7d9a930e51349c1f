"""The `traceparent` of W3C Trace Context."""

import re

# A later version may add fields, and is read as version 00. Ids of all zeros are not valid.
_TRACEPARENT = re.compile(
    r"(?:00(?=.{53}\Z)|(?!00|ff)[0-9a-f]{2})"
    r"(?P<fields>-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-|\Z)"
)


def read_traceparent(text: str | None) -> str | None:
    """As version 00, or None if it is not valid: the standard says to start a new trace then."""
    match = _TRACEPARENT.match(text.strip()) if text else None
    return f"00{match['fields']}" if match else None
