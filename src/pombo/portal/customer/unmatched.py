"""Finds event types and filters that are valid, but that no known event would match."""

from difflib import get_close_matches
from typing import NamedTuple

from pombo.domain import envelopes
from pombo.domain.matching import TypePatterns, Values
from pombo.engine import Engine
from pombo.operations import catalogue

# These bound the work for one page. Examples can be large, and a suggestion reads every name.
_MAX_EXAMPLES = 20
_MAX_WARNINGS = 5
_ENVELOPE_PREFIXES = ("data.", "payload.")


class Unmatched(NamedTuple):
    text: str
    suggestion: str | None


def unknown_types(patterns: list[str], types: list[catalogue.Summary]) -> list[Unmatched]:
    """The patterns that match no type in the catalogue. An empty catalogue proves nothing."""
    names = [each.name for each in types]
    if not names:
        return []
    listed = "\n" + "\n".join(names) + "\n"
    unknown = [
        pattern
        for pattern in patterns
        if (f"\n{pattern[:-1]}" if pattern.endswith("*") else f"\n{pattern}\n") not in listed
    ]
    return [Unmatched(pattern, _suggest(pattern, names)) for pattern in unknown[:_MAX_WARNINGS]]


def _suggest(pattern: str, names: list[str]) -> str | None:
    prefixes = {name.rpartition(".")[0] + ".*" for name in names if "." in name}
    if f"{pattern}.*" in prefixes:
        return f"{pattern}.*"
    candidates = sorted(prefixes) if pattern.endswith("*") else names
    return next(iter(get_close_matches(pattern, candidates, 1, 0.8)), None)


async def unknown_paths(
    engine: Engine, paths: list[str], patterns: list[str], types: list[catalogue.Summary]
) -> list[Unmatched]:
    """The filter's paths that no example of the chosen types has.

    Unless every one of those examples was read, only a path that names the envelope is doubted.
    """
    if not paths:
        return []
    chosen = TypePatterns(patterns or ["*"])
    wanted = [each for each in types if chosen.match(each.name)]
    examples = [
        envelopes.parse((await catalogue.get_event_type(engine, each.name)).example)
        for each in wanted[:_MAX_EXAMPLES]
        if each.has_example
    ]
    data, read_all = Values(*examples), 0 < len(examples) == len(wanted)
    found = []
    for path in paths:
        names_envelope = path.startswith(_ENVELOPE_PREFIXES)
        if (names_envelope or read_all) and not _has_path(data, path):
            found.append(Unmatched(path, path.partition(".")[2] if names_envelope else None))
    return found[:_MAX_WARNINGS]


def _has_path(data: Values, path: str) -> bool:
    for key in path.split("."):
        if (below := data.below(key)) is None:
            return False
        data = below
    return True
