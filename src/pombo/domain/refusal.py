"""The error for a refused request: a stable code, and a sentence that says how to fix it."""

from typing import Any

from pombo.domain.input_faults import read_fault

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
    "held": 409,
    "idempotency_conflict": 409,
    "key_limit": 409,
    "not_resendable": 409,
    "test_required": 409,
    "token_limit": 409,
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

_MAX_SAID = 300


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
    def of_input(cls, error: Exception, shape: Any = Any) -> "Refusal":
        """Reword what msgspec says of an input that should have been a `shape`."""
        field, text = map(brief, read_fault(str(error), shape=shape))
        return cls(
            "invalid_request", f"`{field}`: {text}." if field else f"{text[:1].upper()}{text[1:]}."
        )


class BrokenOff(Exception):
    """An answer that has begun cannot be finished, through no fault in Pombo. The text says why."""


def not_found(what: str) -> Refusal:
    return Refusal("not_found", f"No such {what}. Check its id.")


def invalid(field: str, fix: str, case: str | None = None) -> Refusal:
    return Refusal("invalid_request", f"`{field}`: {fix}", case=case)
