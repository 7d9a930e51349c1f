"""Checks on each row of the endpoint form's filter and headers, so a fault is shown on its row.

The API checks the same things, but refuses the field as a whole. The message for each case is in
`templates/customer/rows.html`.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pombo.domain import headers
from pombo.domain.refusal import invalid
from pombo.models import MASK, MAX_NAME
from pombo.portal.customer.forms import MAX_ROWS, MAX_VALUES, EndpointForm, Pairs, read_values

_MAX_VALUE_CHARS = 1000


class RowFault(NamedTuple):
    column: Literal["name", "value"]
    case: str


Faults = dict[str, dict[int, RowFault]]  # By the field, and then by the row's index.
_Found = Iterator[tuple[int, RowFault]]


def find_faults(form: EndpointForm, saved: EndpointForm) -> Faults:
    """`saved` is the endpoint as it is now, or an empty form if it is being added."""
    saved_names = {name.lower() for name, _ in saved.headers}
    found = {
        "filter": dict(_filter_faults(form.filter)),
        "headers": dict(_header_faults(form.headers, saved_names)),
    }
    return {field: rows for field, rows in found.items() if rows}


def masked_headers(form: EndpointForm) -> Faults:
    """The rows that must be typed again because the URL leads to another server."""
    masked = [index for index, (_, value) in enumerate(form.headers) if value == MASK]
    return {"headers": dict.fromkeys(masked, RowFault("value", "needed_again"))}


def refuse_edited_masks(form: EndpointForm, saved: EndpointForm) -> None:
    """A block's secret has a mask like a header's, but it is a field of its own and not a row."""
    for block, settings in saved.blocks.items():
        for field, shown in settings.items():
            if shown == MASK and _has_part_of_mask(form.blocks.get(block, {}).get(field, "")):
                raise invalid(f"{block}.{field}", "give the whole value.", case="mask_edited")


def _filter_faults(rows: Pairs) -> _Found:
    seen = set()
    for index, (path, text) in enumerate(rows[: MAX_ROWS + 1]):
        values = read_values(text)
        if index == MAX_ROWS:
            yield index, RowFault("name", "too_many_rows")
        elif not (all(path.split(".")) and path.isprintable() and len(path) <= MAX_NAME):
            yield index, RowFault("name", "bad_path" if path else "no_path")
        elif path in seen:
            yield index, RowFault("name", "path_repeated")
        elif not 0 < len(values) <= MAX_VALUES:
            yield index, RowFault("value", "too_many_values" if values else "no_values")
        elif any(len(str(value)) > _MAX_VALUE_CHARS for value in values):
            yield index, RowFault("value", "long_value")
        seen.add(path)


def _header_faults(rows: Pairs, saved_names: set[str]) -> _Found:
    seen, total = set(), 0
    for index, (name, value) in enumerate(rows[: MAX_ROWS + 1]):
        total += len(name) + len(value)
        if index == MAX_ROWS:
            yield index, RowFault("name", "too_many_rows")
        elif headers.name_fault(name):
            yield index, RowFault("name", "reserved" if headers.is_reserved(name) else "bad_name")
        elif name.lower() in seen:
            yield index, RowFault("name", "name_repeated")
        elif value == MASK and name.lower() not in saved_names:
            yield index, RowFault("value", "mask_under_new_name")
        elif _has_part_of_mask(value):
            yield index, RowFault("value", "mask_edited")
        elif len(value) > headers.MAX_VALUE_CHARS or not value.isprintable():
            yield index, RowFault("value", "bad_value")
        elif total > headers.MAX_TOTAL_CHARS:
            yield index, RowFault("value", "too_long_in_all")
        seen.add(name.lower())


def _has_part_of_mask(value: str) -> bool:
    """Whether someone typed before or after the mask, or deleted only part of it."""
    return value != MASK and (value.startswith(MASK[:-1]) or value.endswith(MASK))
