"""What commands print: tables for people, and one JSON object a line for scripts."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count, islice
from operator import attrgetter
from typing import Any

import click
import msgspec

from pombo.cli.text import printable

_COLOURS = {
    **dict.fromkeys(["active", "delivered"], "green"),
    **dict.fromkeys(["awaiting_test", "paused", "pending", "sending"], "yellow"),
    **dict.fromkeys(["disabled", "failed"], "red"),
}


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json

    def line(self, value: Any, text: str) -> None:
        """`value` for scripts, or `text` for people."""
        click.echo(printable(_json(value) if self.as_json else text))

    def record(self, value: msgspec.Struct, **tables: Sequence[str]) -> None:
        """One field a line. `tables` names the fields that are lists, and their columns."""
        if self.as_json:
            return self.line(value, "")
        fields = {k: v for k, v in msgspec.structs.asdict(value).items() if v is not msgspec.UNSET}
        print_grid([[name, cell(item)] for name, item in fields.items() if name not in tables])
        for name, columns in tables.items():
            click.echo(f"\n{name.capitalize()}:")
            self.table(fields[name], columns)

    def table(self, items: Iterable[Any], columns: Sequence[str], limit: int | None = None) -> None:
        """`columns` are attributes of the items, such as "id" or "usage.backlog"."""
        rest = iter(items)
        if self.as_json:
            for item in islice(rest, limit):
                self.line(item, "")
        else:
            getters = [attrgetter(column) for column in columns]
            rows = [[cell(get(item)) for get in getters] for item in islice(rest, limit)]
            header = [column.rpartition(".")[2].upper() for column in columns]
            print_grid([header, *rows] if rows else [["None."]])
        if next(rest, None) is not None:
            warn(f"These are the newest {limit}. Use --limit or --all for more.")


def cell(value: Any) -> str:
    match value:
        case None | "" | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        case list():
            return ", ".join(map(cell, value))
        case str() | int() | float():
            return printable(str(value))
    return printable(_json(value)) if value else "-"


def print_grid(rows: list[list[str]]) -> None:
    """Nothing is wrapped or cut short, so that any id can be copied whole."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        cells = zip(row, widths, strict=True)
        return "  ".join(coloured(text) + " " * (width - cell_len(text)) for text, width in cells)

    click.echo("\n".join(line(row).rstrip() for row in rows))


def coloured(word: str) -> str:
    return click.style(word, fg=_COLOURS[word]) if word in _COLOURS else word


def warn(text: str) -> None:
    erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    click.echo(erase_progress_bar + printable(text), err=True)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances a bar, which is drawn only on a terminal."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(count(), total, label, hidden=hidden, file=sys.stderr) as bar:
        yield bar.update


def _json(value: Any) -> str:
    # Raw JSON keeps the line breaks it was written with until it is formatted.
    return msgspec.json.format(msgspec.json.encode(value), indent=-1).decode()
