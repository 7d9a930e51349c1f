"""The one way Pombo says no: a stable code, and a sentence that names the fix."""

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

# Each of the patterns in `models`, by a piece that only it has, in words.
_PATTERN_FIXES = {
    "@+|": "use only letters, digits and ._-:@+|",
    "*?": "use only letters, digits and ._-:/, with * at the end for a prefix",
    ":/-": "use only letters, digits and ._-:/",
    "x1f": "it cannot be empty or hold control characters",
    "": "it cannot hold a NUL character",
}


class Refusal(Exception):
    """A request that was not carried out. `code` is a key of `STATUS`."""

    def __init__(self, code: str, detail: str, retry_after_s: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.status = STATUS[code]
        self.detail = detail
        self.retry_after_s = retry_after_s

    def copy(self) -> "Refusal":
        """For raising one that is shared: each raise would add to its traceback."""
        return Refusal(self.code, self.detail, self.retry_after_s)

    @classmethod
    def of_input(cls, error: Exception) -> "Refusal":
        """Reword what msgspec says of an input, so that it starts with the field."""
        message, _, path = str(error).partition(" - at ")
        if "matching regex" in message:
            message = next(fix for mark, fix in _PATTERN_FIXES.items() if mark in message)
        field = path.replace("`key` in ", "").strip("`$.")
        return cls("invalid_request", f"`{field}`: {message}." if field else f"{message}.")


def not_found(what: str) -> Refusal:
    return Refusal("not_found", f"No such {what}. Check its id.")


def invalid(field: str, fix: str) -> Refusal:
    return Refusal("invalid_request", f"`{field}`: {fix}")
