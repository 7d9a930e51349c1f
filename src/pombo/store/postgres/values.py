"""Parameters as PostgreSQL reads them. They carry no type: the server infers each from its use."""

import re
from typing import Any

import msgspec
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import Format

_JSON_TYPES = {str, int, bool, type(None)}
_BINARY_TYPES = {bytes, bytearray, memoryview}
# A JSON array and an array literal differ only in their brackets, and in escapes such as \n.
_JSON_ONLY_ESCAPE = re.compile(rb'\\[^"\\]')

_dumper_for = Transformer().get_dumper
_to_json = msgspec.json.Encoder().encode


def encode(value: Any) -> tuple[Any, Format]:
    """A list or a tuple becomes an array."""
    if value is None:
        return None, Format.TEXT
    if isinstance(value, list | tuple):
        types = set(map(type, value))
        # A turn sends some 70 values for each event, and psycopg takes ten times as long over each.
        if types <= _JSON_TYPES and not _JSON_ONLY_ESCAPE.search(text := _to_json(value)):
            return b"{%b}" % text[1:-1], Format.TEXT
        value = list(value)
    else:
        types = {type(value)}
    dumper = _dumper_for(value, PyFormat.BINARY if types & _BINARY_TYPES else PyFormat.TEXT)
    return dumper.dump(value), dumper.format
