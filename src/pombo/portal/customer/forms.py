"""Converts between what people type in forms and the API's shapes."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any, Self

import msgspec
from msgspec import Struct
from starlette.datastructures import QueryParams

from pombo import models
from pombo.domain.refusal import invalid
from pombo.portal.visit import read_number

Pairs = list[tuple[str, str]]

# The limits of the API, applied early so that a huge form is not read value by value.
MAX_ROWS = 20
MAX_VALUES = 100
_VALUE = re.compile(r'\s*("(?:[^"\\]|\\.)*"\s*(?=,|$)|[^,]+)')
# Credentials in a URL that hold the mask and something more.
_MASK_IN_LOGIN = re.compile(r"[^/]*+//(?!\*{3}@)(?=[^/@]*+@)[^/@]*\*{3}")


class EndpointForm(Struct):
    """The only fields of an endpoint that the portal can set, as text.

    A form that is sent back untouched must be equal to the one that was shown: an edit saves only
    the fields that differ.
    """

    url: str = ""
    description: str = ""
    event_types: list[str] = []
    filter: Pairs = []
    headers: Pairs = []
    channels: list[str] = []
    rate_per_second: str = ""
    blocks: dict[str, dict[str, str]] = {}  # From the inputs named BLOCK.FIELD that are not empty.

    @classmethod
    def showing(cls, endpoint: models.Endpoint) -> Self:
        paths = [(path, write_values(values)) for path, values in (endpoint.filter or {}).items()]
        return cls(
            url=endpoint.url,
            description=_tidy(endpoint.description),
            event_types=sorted(endpoint.event_types or []),
            filter=paths,
            headers=list(endpoint.headers.items()),
            channels=sorted(endpoint.channels or []),
            rate_per_second=str(endpoint.rate_per_second or ""),
            blocks=_filled(msgspec.to_builtins(endpoint.blocks())),
        )

    @classmethod
    def typed(cls, form: QueryParams) -> Self:
        return cls(
            url=form.get("url", ""),
            description=_tidy(form.get("description", "")),
            event_types=_names(form, "event_types"),
            filter=_pairs(form, "filter"),
            headers=_pairs(form, "headers"),
            channels=_names(form, "channels"),
            rate_per_second=form.get("rate_per_second", "").strip(),
            blocks=_filled({name: _inputs_of(form, name) for name in models.BLOCK_NAMES}),
        )

    def fields(self) -> dict[str, Any]:
        """The API's fields. Check the rows first, with `rows.find_faults`."""
        if _MASK_IN_LOGIN.match(self.url):
            raise invalid("url", "its credentials are masked. Give them again, whole.")
        return {
            "url": self.url,
            "description": self.description,
            "event_types": self.event_types or None,
            "filter": {path: read_values(text) for path, text in self.filter} or None,
            "headers": dict(self.headers),
            "channels": self.channels or None,
            "rate_per_second": read_number(self.rate_per_second),
            **{name: self.blocks.get(name) for name in models.BLOCK_NAMES},
        }


def _tidy(text: str) -> str:
    """A browser sends every line break as CRLF."""
    return re.sub(r"\r\n?", "\n", text).strip()


def _inputs_of(form: QueryParams, block: str) -> dict[str, str]:
    prefix = f"{block}."
    return {name.removeprefix(prefix): form[name] for name in form if name.startswith(prefix)}


def _filled(blocks: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Without the fields that are empty, or the blocks that have no others."""
    filled = {
        name: {field: text for field, value in sorted(block.items()) if (text := _tidy(value))}
        for name, block in blocks.items()
    }
    return {name: block for name, block in filled.items() if block}


def _names(form: QueryParams, field: str) -> list[str]:
    return sorted(set(" ".join(form.getlist(field)).replace(",", " ").split()))


def _pairs(form: QueryParams, field: str) -> Pairs:
    rows = zip(form.getlist(f"{field}_name"), form.getlist(f"{field}_value"), strict=False)
    filled = ((name.strip(), value.strip()) for name, value in rows if (name + value).strip())
    return list(islice(filled, 10 * MAX_ROWS))  # A refused form is shown again with these rows.


def read_values(text: str) -> list[Any]:
    """Read a filter's comma-separated values. Each is a JSON scalar if it can be, or else text."""
    values = []
    words = filter(None, (match[1].strip() for match in _VALUE.finditer(text)))
    for word in islice(words, MAX_VALUES + 1):  # One too many is enough to have them refused.
        value = word
        with suppress(msgspec.MsgspecError):
            value = msgspec.json.decode(word, type=str | int | float | bool | None)
        values.append(value)
    return values


def write_values(values: list[models.Scalar]) -> str:
    """The reverse of `read_values`. Text is quoted only if it would be misread without quotes."""
    return ", ".join(
        value
        if isinstance(value, str)
        and value.isprintable()
        and '"' not in value
        and read_values(value) == [value]
        else msgspec.json.encode(value).decode()
        for value in values
    )
