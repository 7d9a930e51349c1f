"""Limits, value types and shapes that all parts of the API share."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from msgspec import Meta, Struct

MAX_PAGE = 500
MASK = "***"
NOTICES_ACCOUNT = "pombo:notices"

Envelope = Literal["data", "payload", "none"]


def _text(pattern: str, max_length: int) -> Meta:
    # Python's `$` also matches before a final line break, which the lookahead rules out.
    return Meta(pattern=f"^{pattern}$(?!\\n)", max_length=max_length)


ACCOUNT_CHARACTER = "[A-Za-z0-9._:@+|-]"
TYPE_CHARACTER = "[A-Za-z0-9._:/-]"
MAX_NAME = 256
MAX_CHANNELS = 10
MAX_RATE = 100_000
MAX_METADATA_BYTES = 4096

AccountId = Annotated[str, _text(f"{ACCOUNT_CHARACTER}+", MAX_NAME)]
TypeName = Annotated[str, _text(f"{TYPE_CHARACTER}+", MAX_NAME)]
TypePattern = Annotated[str, _text(rf"({TYPE_CHARACTER}+\*?|\*)", MAX_NAME + 1)]
Label = Annotated[str, _text(r"[^\x00-\x1f\x7f]+", MAX_NAME)]
MAX_TAGS = 10
MAX_TAG = 128
_VISIBLE = r"[^\x00-\x20\x7f]"
Tag = Annotated[str, _text(rf"{_VISIBLE}([^\x00-\x1f\x7f]*{_VISIBLE})?", MAX_TAG)]
Description = Annotated[str, _text(r"[^\x00]*", 1000)]
Time = Annotated[datetime, Meta(tz=True)]
Channel = TypeName  # The two are written with the same characters.
Rate = Annotated[int, Meta(ge=1, le=MAX_RATE)]
Metadata = dict[str, str]

T = TypeVar("T")


class Input(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Problem(Struct):
    """An RFC 9457 problem. `code` is stable; `detail` is for people."""

    title: str
    status: int
    code: str
    detail: str


class Page(Struct, Generic[T]):
    data: list[T]
    next_cursor: str | None
