"""Reads a file of records that is JSON Lines, a JSON array or CSV, telling which by its content."""

import io
import json
import re
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

import msgspec

from pombo.cli.lines import Lines, Records
from pombo.cli.output import progress
from pombo.cli.tables import Table

T = TypeVar("T", bound=msgspec.Struct)

# Lines may be damaged, so any of the first few can show that the file is JSON Lines.
_JSON_LINES = re.compile(r'\s*+(?:\Z|\{|(?:[^\r\n]*+\s++){1,20}?\{\s*+"(?!"))')
# An array under a comment or a Markdown fence gets one error, and not one for each of its lines.
_JSON_ARRAY = re.compile(r"\s*+(?:(?:#|//|```)[^\r\n]*+\s++)*+\[\s*+[{\]]")


def read_records(file: BinaryIO, shape: type[T], label: str) -> Records[T]:
    """Raises a ValueError if the file as a whole cannot be read."""
    content = file.read()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("The file is a workbook or an archive. Save the sheet as CSV UTF-8.")
    try:
        # Bytes that are not UTF-8 are let through here, so that they spoil only their own record.
        text = content.decode(json.detect_encoding(content), "surrogateescape")
    except UnicodeError:
        raise ValueError("The file is not text. Save it as UTF-8.") from None
    if _JSON_ARRAY.match(text):
        return _ArrayItems(_as_utf8(text), shape, label)
    if _JSON_LINES.match(text):
        return Lines(io.BytesIO(_as_utf8(text)), shape, label)
    return _Rows(Table(text, shape), shape, label)


def _as_utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _ArrayItems(Records[T]):
    unit = "item"

    def __init__(self, content: bytes, shape: type[T], label: str) -> None:
        super().__init__(shape, label)
        try:
            self._items = msgspec.json.decode(content, type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            place = re.search(r"\(byte (\d+)\)", str(error))
            line = content.count(b"\n", 0, int(place[1]) if place else None) + 1
            raise ValueError(f"The array is not valid JSON at line {line}. {error}.") from None

    def __iter__(self) -> Iterator[tuple[int, T]]:
        with progress(self._label, len(self._items)) as advance:
            for number, item in enumerate(self._items, 1):
                advance(1)
                with self._refusing(number):
                    yield number, self._decoder.decode(item)


class _Rows(Records[T]):
    unit = "row"

    def __init__(self, table: Table, shape: type[T], label: str) -> None:
        super().__init__(shape, label)
        self._table = table

    def __iter__(self) -> Iterator[tuple[int, T]]:
        rows = list(self._table)
        with progress(self._label, len(rows)) as advance:
            for number, row in rows:
                advance(1)
                with self._refusing(number):
                    "".join(row).encode()  # This fails for a row that is not UTF-8.
                    yield number, msgspec.convert(self._table.as_object(row), self._shape)
