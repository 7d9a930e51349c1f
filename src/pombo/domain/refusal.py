"""The error for a refused request: a stable code, and a sentence that says how to fix it."""

import re
from typing import NamedTuple, get_args

from pombo import models

STATUS = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "body_expired": 409,
    "endpoint_changed": 409,
    "endpoint_limit": 409,
    "endpoint_not_active": 409,
    "event_type_limit": 409,
    "external_id_conflict": 409,
    "idempotency_conflict": 409,
    "key_limit": 409,
    "not_resendable": 409,
    "test_required": 409,
    "too_large": 413,
    "url_too_long": 414,
    "unsupported_encoding": 415,
    "insecure_url": 422,
    "invalid_request": 422,
    "invalid_url": 422,
    "schema_mismatch": 422,
    "unsafe_address": 422,
    "backlog_limit": 429,
    "rate_limited": 429,
    "headers_too_large": 431,
    "internal_error": 500,
    "account_set_aside": 503,
    "unavailable": 503,
}

# What to say of text that does not match the pattern of one of these types.
_FIXES_BY_TYPE = {
    models.AccountId: "use only letters, digits and ._-:@+|",
    models.TypeName: "use only letters, digits and ._-:/",
    models.TypePattern: "use only letters, digits and ._-:/, with * at the end for a prefix",
    models.Label: "it cannot be empty or hold control characters",
    models.Tag: "a tag cannot be empty, hold control characters, or start or end with a space",
    models.Description: "it cannot hold a NUL character",
}
_FIXES_BY_PATTERN = {repr(get_args(kind)[1].pattern): fix for kind, fix in _FIXES_BY_TYPE.items()}

# msgspec's errors have no attributes, only a message. These are all that Pombo knows of its
# wording, and tests/domain/test_refusal.py fails if a new version changes them.
_PLACE = re.compile(r" - at (?:`key` in )?`\$\.?([\w.\[\]]*)`\Z")
_PATTERN_MISMATCH = "Expected `str` matching regex "
_MAX_SAID = 300


class InputFault(NamedTuple):
    field: str  # Empty for the input as a whole.
    text: str


def read_fault(message: str, pattern_fix: str | None = None) -> InputFault:
    """Split the message of a `msgspec.ValidationError`, and put any pattern in it into words."""
    place = _PLACE.search(message)
    text = message[: place.start()] if place else message
    if text.startswith(_PATTERN_MISMATCH):
        usual = _FIXES_BY_PATTERN.get(text.removeprefix(_PATTERN_MISMATCH))
        text = pattern_fix or usual or "it is not in the form that this field needs"
    return InputFault(place[1] if place else "", text)


def brief(text: str) -> str:
    """Make input safe to quote: shorten it, and replace NUL and other unprintable characters."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:_MAX_SAID])
    return shown + "…" if len(text) > _MAX_SAID else shown


class Refusal(Exception):
    """A request that was not carried out. `code` is a key of `STATUS`.

    `case` is a narrower name than the code, for a refusal that the portal words in its own way.
    """

    def __init__(
        self, code: str, detail: str, retry_after_s: int | None = None, case: str | None = None
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = STATUS[code]
        self.detail = detail
        self.retry_after_s = retry_after_s
        self.case = case

    def copy(self) -> "Refusal":
        """Raise a copy of a shared refusal, because each raise adds to an exception's traceback."""
        return Refusal(self.code, self.detail, self.retry_after_s, self.case)

    @classmethod
    def of_input(cls, error: Exception) -> "Refusal":
        """Reword what msgspec says of an input, so that it starts with the field."""
        field, text = map(brief, read_fault(str(error)))
        return cls("invalid_request", f"`{field}`: {text}." if field else f"{text}.")


def not_found(what: str) -> Refusal:
    return Refusal("not_found", f"No such {what}. Check its id.")


def invalid(field: str, fix: str, case: str | None = None) -> Refusal:
    return Refusal("invalid_request", f"`{field}`: {fix}", case=case)
