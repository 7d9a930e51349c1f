"""Which side's value an import keeps, given what the last import read from Svix."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import msgspec

from pombo import models
from pombo.domain.refusal import Refusal

Fields = dict[str, Any]
T = TypeVar("T")


class Merge(NamedTuple):
    taken: Fields  # Changed in Svix alone, with the new values.
    kept: list[str]  # Changed on both sides. Pombo's values stay.

    @property
    def outcome(self) -> models.ImportOutcome:
        return "updated" if self.taken else "unchanged"


def digest(value: Any) -> str:
    """Svix gives its lists in no fixed order, so they are sorted."""
    value = sorted(value) if isinstance(value, list) else value
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def digests(fields: Fields) -> dict[str, str]:
    return {name: digest(value) for name, value in fields.items()}


def merge(theirs: Fields, ours: Fields, last_read: Mapping[str, str]) -> Merge:
    """A field that is missing counts as None."""
    result = Merge({}, [])
    for name in sorted({*theirs, *last_read}):
        before, there, here = last_read.get(name, digest(None)), theirs.get(name), ours.get(name)
        if digest(there) in (before, digest(here)):
            continue
        if digest(here) == before:
            result.taken[name] = there
        else:
            result.kept.append(name)
    return result


def checked(fields: Any, shape: type[T]) -> T:
    """Hold values to the rules that they would meet in a request."""
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        raise Refusal.of_input(error, shape) from None


def failure(result: models.Imported, refusal: Refusal) -> models.Imported:
    """One item's refusal is its result. An outage ends the whole request, to be sent again."""
    if refusal.code == "unavailable":
        raise refusal
    return models.Imported(result.kind, result.id, "failed", detail=refusal.detail)
