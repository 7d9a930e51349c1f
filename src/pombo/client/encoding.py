"""Python values as JSON, with nothing lost silently."""

import json
from typing import Any

import msgspec
from msgspec import Raw


def _dump_model(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"A value of type {type(value).__name__} cannot be written as JSON.")


def _open_model(value: Any) -> Any:
    # Pydantic's JSON mode may already have turned a NaN into None, so look at the Python values.
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_dump_model)
_raw = msgspec.json.Decoder(Raw)


def encode(value: Any) -> bytes:
    encoded = _encoder.encode(value)
    if b"null" in encoded:  # It is what msgspec writes for NaN and the infinities.
        try:
            plain = msgspec.to_builtins(value, enc_hook=_open_model, str_keys=True)
            json.dumps(plain, allow_nan=False, check_circular=False)
        except ValueError:
            raise ValueError("JSON has no NaN or Infinity. Send None or a string.") from None
    return encoded


def as_json(data: Any) -> Raw:
    """Bytes are taken to be JSON already, and stay as they are."""
    if isinstance(data, Raw):
        return data
    if not isinstance(data, bytes | bytearray | memoryview):
        return Raw(encode(data))
    try:
        # They are spliced into the request, where anything but one value would change its meaning.
        return _raw.decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"The bytes given are not one JSON value: {error}") from None
