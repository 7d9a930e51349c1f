"""The opening lines of the commands that keep running."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from pombo.cli.text import printable


def print_banner(
    title: str, facts: Mapping[str, str], steps: Sequence[str] = (), *, stderr: bool = False
) -> None:
    lines = [Text(), Text(printable(title), "bold green"), Text()]
    width = max(map(len, facts))
    lines += [
        Text.assemble("  ", (label.ljust(width), "dim"), "  ", printable(fact))
        for label, fact in facts.items()
    ]
    if steps:
        lines += [Text(), Text("Try this in another terminal:"), Text()]
        lines += [Text(f"  {printable(step)}", "cyan") for step in steps]
    # The terminal wraps long lines itself, so that links and commands can be copied whole.
    Console(stderr=stderr, soft_wrap=True).print(Text("\n").join([*lines, Text()]))
