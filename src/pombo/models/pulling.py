"""Pull endpoints: their tokens, and what their consumers send and get."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from pombo.models.common import Input, Label

MAX_FETCHED = 500
MAX_WAIT_S = 55  # Proxies and load balancers commonly give up on an answer after 60 s.
MAX_TOKENS = 10
MAX_RETRY_AFTER_S = 10**9

Receipt = Annotated[str, Meta(max_length=32)]


class NewToken(Input):
    name: Label | None = None


class Token(Struct):
    id: str
    name: str | None
    created_at: datetime


class CreatedToken(Token):
    token: str


class Fetch(Input):
    limit: Annotated[int, Meta(ge=1, le=MAX_FETCHED)] = 100
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 25


class FetchedEvent(Struct, gc=False):
    """One attempt, with the headers and the body that a webhook would have had."""

    receipt: str
    id: str
    type: str
    attempt: int
    headers: dict[str, str]
    body: str


class Fetched(Struct):
    events: list[FetchedEvent]
    acknowledge_within_s: float


class Failure(Input):
    """An event that the consumer could not take, reported as a webhook's receiver would."""

    receipt: Receipt
    status_code: Annotated[int, Meta(ge=300, le=599)] | None = None
    retry_after_s: Annotated[int, Meta(ge=0, le=MAX_RETRY_AFTER_S)] | None = None


class Acknowledgement(Input):
    delivered: Annotated[list[Receipt], Meta(max_length=MAX_FETCHED)] = []
    failed: Annotated[list[Failure], Meta(max_length=MAX_FETCHED)] = []


class Acknowledged(Struct):
    ignored: list[str]
