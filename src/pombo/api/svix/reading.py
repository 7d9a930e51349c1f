"""What the routes share in reading a request: its path, its query and the base of its body."""

import re
from functools import lru_cache
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from msgspec import UNSET, Meta, Struct, UnsetType

from pombo import models
from pombo.api import wire
from pombo.api.operation import Call
from pombo.domain.records import Account, Endpoint
from pombo.domain.refusal import Refusal
from pombo.operations.svix import applications, endpoints

APP = "/api/v1/app/{app}"
ENDPOINT = APP + "/endpoint/{endpoint}"
MESSAGE = APP + "/msg/{message}"

Uid = models.AccountId
Names = Annotated[list[models.TypeName], Meta(max_length=100)]

Q = TypeVar("Q", bound="Query")

_EVENT_TYPES = re.compile(r"event_types(\[\d*\])?")


class Body(Struct, rename="camel"):
    """Unknown fields are ignored, because each version of the SDKs sends more of them."""


class Rated(Body, kw_only=True):
    throttle_rate: models.Rate | UnsetType | None = UNSET
    rate_limit: models.Rate | UnsetType | None = UNSET  # Its name in older SDKs.

    @property
    def rate(self) -> int | UnsetType | None:
        if self.throttle_rate is UNSET:
            return self.rate_limit
        return self.throttle_rate or self.rate_limit or None


class Query(Struct):
    """Requests with the same query share one of these, so never change it."""


class Content(Query):
    with_content: bool = True


def query_of(call: Call[Any], kind: type[Q]) -> Q:
    query: Q = _read_query(call.query, kind)
    return query


@lru_cache(maxsize=16)  # Every publish from an SDK has the same query.
def _read_query(text: bytes, kind: Any) -> Any:
    """`event_types` may be joined by commas, or repeated, with or without brackets."""
    pairs = parse_qsl(text.decode("latin-1"))
    lists = [value.split(",") for name, value in pairs if _EVENT_TYPES.fullmatch(name)]
    fields = dict(pairs) | {"event_types": [name for names in lists for name in names]}
    try:
        return wire.convert_query(fields, kind)
    except Refusal as refusal:
        refusal.case = "query"
        raise


async def account_of(call: Call[Any]) -> Account:
    return await applications.get(call.engine, call.path["app"])


async def endpoint_of(call: Call[Any]) -> tuple[Account, Endpoint]:
    return await endpoints.get(call.engine, call.path["app"], call.path["endpoint"])
