"""Writing Python values as JSON. A value that JSON cannot hold is an error, never a null."""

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
    if b"null" in encoded:  # msgspec writes NaN and the infinities as null, so look for them.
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
        # The bytes go into the request as they are, so more than one value could add fields to it.
        return _raw.decode(data)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"The bytes given are not one JSON value: {error}") from None
