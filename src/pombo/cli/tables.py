"""Reads CSV as spreadsheets save it, and turns each row into the JSON object that it stands for."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from pombo.domain.input_faults import alternatives, suggestion
from pombo.domain.refusal import brief

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 20
# What spreadsheets and databases write for a missing value.
_EMPTY = {"", "NULL", "null", "NaN", "N/A", "n/a", "#N/A", "\\N"}
# A spreadsheet writes true and false in the language that it is set to.
_TRUE = {"true", "t", "yes", "y", "1", "verdadeiro", "sim", "verdadero", "wahr", "vrai"}
_FALSE = {"false", "f", "no", "n", "0", "falso", "não", "falsch", "faux"}
_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,18})(?:[.,]00?)?")  # Not 1.000, which may be a thousand.
_ROUNDED_ID = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+")
_ID_WITH_DECIMALS = re.compile(r"[0-9]+[.,]0+")


class _Column(NamedTuple):
    title: str
    field: inspect.Field
    key: str  # For a column such as `metadata.plan`, which fills one key of an object.


class Table:
    """The rows below a header. Raises a ValueError if the table as a whole cannot be read."""

    def __init__(self, text: str, shape: type[msgspec.Struct]) -> None:
        described = inspect.type_info(shape)
        assert isinstance(described, inspect.StructType)
        self._fields = {_folded(field.name): field for field in described.fields}
        separator, self._header_row = self._find_header(text)
        self._rows: list[list[str]] = []
        try:
            for row in _reader(text, separator, strict=True):
                self._rows.append([cell.strip() for cell in row])
        except csv.Error:
            raise ValueError(
                f"Row {len(self._rows) + 1} cannot be read: a quote in it is not closed, or has "
                'text after it. Write a quote inside a cell as "".'
            ) from None
        self._header = self._rows[self._header_row - 1]
        self._columns = self._read_header()

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number that a spreadsheet shows beside it."""
        for number, row in enumerate(self._rows[self._header_row :], self._header_row + 1):
            if any(row) and row != self._header:  # Files that were joined repeat their header.
                yield number, row

    def as_object(self, row: list[str]) -> dict[str, Any]:
        """An empty cell is a field that was left out."""
        fields: dict[str, Any] = {}
        first_named = min(self._columns)  # Before it there may be a column of row numbers.
        for position, cell in enumerate(row):
            if position < first_named or cell in _EMPTY:
                continue
            if (column := self._columns.get(position)) is None:
                raise ValueError(
                    f"Cell {position + 1} is in a column with no name. If a value holds the "
                    "separator, put it in double quotes."
                )
            try:
                # The required fields identify a record, so 17.0 for 17 would be imported twice.
                if column.field.required and _ID_WITH_DECIMALS.fullmatch(cell):
                    raise ValueError(f"{cell} was saved as a number. Format the column as text")
                if column.key:
                    fields.setdefault(column.field.name, {})[column.key] = cell
                else:
                    fields[column.field.name] = _value(cell, alternatives(column.field.type)[0])
            except ValueError as error:
                raise ValueError(f"`{brief(column.title)}`: {error}.") from None
        return fields

    def _find_header(self, text: str) -> tuple[str, int]:
        """The separator and the number of the first row that names two fields or more."""
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                top = islice(_reader(text, separator, strict=False), _MAX_TITLE_ROWS + 1)
                for number, row in enumerate(top, 1):
                    if sum(_folded(cell) in self._fields for cell in row) >= 2:
                        return separator, number
        required = ", ".join(field.name for field in self._fields.values() if field.required)
        raise ValueError(f"The file is neither JSON nor CSV with a header row naming {required}.")

    def _read_header(self) -> dict[int, _Column]:
        columns: dict[int, _Column] = {}
        keys_of: dict[str, set[str]] = {}
        for position, title in enumerate(self._header):
            if not title:
                continue
            name, _, key = title.partition(".")
            field = self._fields.get(_folded(name))
            if field is None or (key and not _is_object(alternatives(field.type)[0])):
                hint = suggestion(name, (each.name for each in self._fields.values()))
                raise ValueError(f"There is no field `{brief(title)}`{hint}. Rename or delete it.")
            if not isinstance(alternatives(field.type)[0], inspect.DictType):
                key = key.lower()
            keys = keys_of.setdefault(field.name, set())
            if keys and (not key or key in keys or "" in keys):
                raise ValueError(f"Two columns give `{brief(title)}`. Keep one.")
            keys.add(key)
            columns[position] = _Column(title, field, key)
        for field in self._fields.values():
            if field.required and field.name not in keys_of:
                raise ValueError(f"The header row needs a column `{field.name}`.")
        return columns


def _reader(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _folded(name: str) -> str:
    """`External ID`, `externalId` and `external_id` are the same column."""
    return re.sub(r"[\s_\ufeff-]", "", name).lower()


def _is_object(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.DictType | inspect.StructType)


def _value(cell: str, kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.BoolType):
        if cell.lower() not in _TRUE | _FALSE:
            raise ValueError("write true or false")
        return cell.lower() in _TRUE
    if isinstance(kind, inspect.IntType):
        if not (number := _WHOLE_NUMBER.fullmatch(cell)):
            raise ValueError("write a whole number in plain digits, such as 1000")
        return int(number[1])
    if isinstance(kind, inspect.LiteralType):
        return cell.lower()
    if isinstance(kind, inspect.ListType) and not cell.startswith("["):
        # PostgreSQL exports an array as {a,b}.
        return re.findall(r"[^\s,;|]+", cell.removeprefix("{").removesuffix("}"))
    if isinstance(kind, inspect.ListType) or _is_object(kind):
        try:
            return msgspec.json.decode(cell)
        except (msgspec.DecodeError, RecursionError):
            example = '{"name": "value"}' if _is_object(kind) else '["a", "b"]'
            raise ValueError(f"write it as JSON, such as {example}") from None
    if _ROUNDED_ID.fullmatch(cell):
        raise ValueError(f"a spreadsheet has rounded it to {cell}. Format the column as text")
    return cell
