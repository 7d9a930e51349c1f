"""What a node and its checking process say to each other: a pickled job, then a line of JSON."""

from typing import Literal, NamedTuple

from msgspec import Struct

MAX_CPU_S = 1  # To compile a schema, and again to check one value.
MAX_MEMORY_MIB = 256


class Job(NamedTuple):
    step: Literal["compile", "check", "explain"]
    schema: str
    field: str = "schema"
    data: bytes = b"null"


class Reply(Struct):
    outcome: Literal["passed", "mismatch", "refused", "out_of_time", "crashed"]
    code: str = ""  # With "refused", these two are the refusal.
    detail: str = ""
