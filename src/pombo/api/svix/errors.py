"""Pombo's refusals, in the two shapes that Svix's SDKs can read."""

import re
from typing import Any

from pombo.domain.refusal import Refusal, invalid

# The status and code that Svix gives for the same cause. Any other refusal keeps Pombo's.
_AS_IN_SVIX = {
    "unauthorized": (401, "authentication_failed"),
    "forbidden": (403, "insufficient access"),
    "external_id_conflict": (409, "conflict"),
    "body_expired": (400, "missing_payload"),
    "too_large": (413, "payload_too_large"),
}
_FIELD_NAMES = {
    "data": "payload",
    "external_id": "uid",
    "event_types": "eventTypes",
    "expires_in": "expiry",
    "rate_per_second": "throttleRate",
    "schema": "schemas",
    "type": "eventType",
}
_FIELD = re.compile(r"`([^`]+)`: ")


class SvixRefusal(Refusal):
    """A refusal whose code only Svix's API has."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__("invalid_request", detail)
        self.status, self.code = status, code


def unsupported(field: str, what: str) -> Refusal:
    """For a field that asks for something that Pombo does not do. It must not be ignored."""
    return invalid(field, f"Pombo does not have {what}. Leave this out.")


def hosted_only() -> Refusal:
    detail = (
        "Only hosted Svix has this route. Pombo serves the routes of Svix's open-source server, "
        "and has its own API under /v1."
    )
    return SvixRefusal(501, "not_implemented", detail)


def answer_to(refusal: Refusal) -> tuple[int, dict[str, Any]]:
    status, code = _AS_IN_SVIX.get(refusal.code, (refusal.status, refusal.code))
    path, text = [], refusal.detail
    if field := _FIELD.match(text):
        first, *rest = re.split(r"\.|(?=\[)", field[1])
        path, text = [_FIELD_NAMES.get(first, first), *rest], text[field.end() :]
    if status != 422:
        return status, {"code": code, "detail": f"`{path[0]}`: {text}" if path else text}
    place = "query" if refusal.case == "query" else "body"
    kind = code if isinstance(refusal, SvixRefusal) else "value_error"
    return status, {"detail": [{"loc": [place, *path], "msg": text, "type": kind}]}
