"""An event's body. The data is never re-encoded: its bytes are placed in the envelope."""

import re
from typing import Any

import msgspec

from pombo.domain.records import Event
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.times import to_datetime
from pombo.models import MAX_DATA_BYTES, Envelope

_KEYS = {"data": ("type", "timestamp", "data"), "payload": ("event_type", "occurred_at", "payload")}

# The hook reads 1e999, which is valid JSON, as infinity instead of refusing it.
parse = msgspec.json.Decoder(float_hook=float).decode

# Data is checked inside this many extra brackets. The parser's depth limit depends on the call
# stack, and data that passes here must also parse later, when the stack is deeper.
_HEADROOM = 50

_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode  # It builds none of the values.
_LARGE_BYTES = 8192
_USUAL_DEPTH = 12
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_OUTLINE = bytes(set(range(256)) - set(b'[]{}"'))
# Python may refuse an integer of over 640 digits. Among every 64th byte, that is ten in a row.
_SAMPLE_STEP = 64
_TEN_DIGITS = re.compile(rb"[0-9]{10}")


def too_large() -> Refusal:
    return Refusal("too_large", "`data`: an event's data can be 1 MiB at most.")


def check_data(data: bytes, field: str = "data") -> None:
    """Refuse one JSON value that a receiver's parser, or a filter, could not read."""
    if len(data) > MAX_DATA_BYTES:
        raise too_large()
    try:
        if len(data) > _LARGE_BYTES and _is_far_from_limits(data):
            _check_syntax(data)
            data.decode()
        else:
            parse(b"".join((b"[" * _HEADROOM, data, b"]" * _HEADROOM)))
    except RecursionError:
        raise invalid(field, "it is nested too deeply; 200 levels always pass.") from None
    except msgspec.ValidationError:  # With no type to fit, only a number's size can cause this.
        raise invalid(field, "an integer in it is too long; 4,000 digits always pass.") from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise invalid(field, "it is not valid UTF-8 JSON (no NaN or lone surrogates).") from None


def _is_far_from_limits(data: bytes) -> bool:
    """Whether it is sure to have no deep nesting and no long integer, if it is valid JSON.

    Such data needs no trial parse, which would be half of the cost of a large event.
    """
    if _TEN_DIGITS.search(data[::_SAMPLE_STEP]):
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    outline = unescaped.translate(_AS_SQUARE, _NOT_OUTLINE).replace(b'""', b"")
    brackets = b"".join(outline.split(b'"')[::2])  # Those that are not inside strings.
    for _ in range(_USUAL_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return not brackets


def wrap(event: Event, data: bytes) -> bytes:
    if event.envelope == "none":
        return data
    type_key, time_key, data_key = _KEYS[event.envelope]
    time = to_datetime(event.occurred_at).isoformat("T", "microseconds")[:-6]
    # Ids and types hold nothing that JSON would escape.
    head = f'{{"id":"{event.id}","{type_key}":"{event.type}","{time_key}":"{time}Z","{data_key}":'
    return b"".join((head.encode(), data, b"}"))


def unwrap(envelope: Envelope, body: bytes) -> Any:
    """The parsed data of a body."""
    return parse(body) if envelope == "none" else parse(body)[_KEYS[envelope][2]]


def data_of(envelope: Envelope, body: bytes) -> bytes:
    """The data of a body, as it was published."""
    if envelope == "none":
        return body
    return bytes(msgspec.json.decode(body, type=dict[str, msgspec.Raw])[_KEYS[envelope][2]])
