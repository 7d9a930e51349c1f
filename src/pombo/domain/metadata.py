"""Metadata: the platform's own notes on an account or an endpoint, which Pombo only stores."""

import msgspec

from pombo.domain.refusal import invalid
from pombo.models import MAX_METADATA_BYTES, Metadata


def check_metadata(metadata: Metadata, field: str = "metadata") -> None:
    if len(msgspec.json.encode(metadata)) > MAX_METADATA_BYTES:
        raise invalid(field, f"keep it to {MAX_METADATA_BYTES:,} bytes, written as JSON.")


def to_column(metadata: Metadata) -> str | None:
    return msgspec.json.encode(metadata).decode() if metadata else None


def from_column(stored: str | None) -> Metadata:
    return msgspec.json.decode(stored, type=Metadata) if stored else {}
