"""How `pombo listen` shows what arrives."""

import time
from contextlib import suppress

import msgspec
from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.text import Text

from pombo.cli.text import printable

_MAX_LINES = 200
_REMEMBERED_IDS = 10_000


class Printer:
    def __init__(self) -> None:
        self._arrivals: dict[str, int] = {}
        self._console = Console(soft_wrap=True)

    def event(
        self, verdict: str, status: int, type: str | None, event_id: str, body: bytes, *notes: str
    ) -> None:
        count = self._arrivals[event_id] = self._arrivals.get(event_id, 0) + 1
        if len(self._arrivals) > _REMEMBERED_IDS:
            del self._arrivals[next(iter(self._arrivals))]
        said = [printable(event_id), *notes, *([f"seen {count} times"] if count > 1 else [])]
        name = Text(printable(str(type or "(no envelope)")), "bold")
        self._headline(Text(verdict, "green"), _status(status), name, Text("  ".join(said), "dim"))
        self._console.print(_pretty(body), end="\n\n")

    def rejected(self, status: int, reason: str) -> None:
        self._headline(Text("rejected", "red"), _status(status), Text(printable(reason)))

    def trouble(self, what: str) -> None:
        self._headline(Text(printable(what), "red"))

    def _headline(self, *parts: Text) -> None:
        self._console.print(Text(time.strftime("%X"), "dim"), *parts, sep="  ")


def _status(status: int) -> Text:
    return Text(str(status), "green" if status < 300 else "yellow")


def _pretty(body: bytes) -> Text:
    """Indented without being parsed, so that numbers are shown as they were written."""
    # Python's parser accepted the body, but msgspec refuses NaN. Such a body is shown as it is.
    with suppress(msgspec.DecodeError):
        body = msgspec.json.format(body)
    lines = body.decode(errors="replace").split("\n")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more lines"]
    return JSONHighlighter()("\n".join(f"  {printable(line)}" for line in lines))
