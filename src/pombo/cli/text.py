"""Other people's text, made safe for a terminal."""

import re

# Control characters drive the terminal, and the direction marks can reorder the rest of a line.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, in which whatever a terminal would act on is spelled as its JSON escape."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
