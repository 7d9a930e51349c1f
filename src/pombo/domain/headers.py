"""The custom headers that an endpoint may add to its requests."""

import re

from pombo.domain.refusal import invalid

MAX_HEADERS = 20
MAX_NAME_CHARS = 128
MAX_VALUE_CHARS = 4096
# Most servers refuse a longer head, so more could never be delivered.
MAX_TOTAL_CHARS = 16384

_TOKEN = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")
_RESERVED_PREFIXES = ("webhook-", "proxy-")
_RESERVED = {
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "pombo-test",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}


def check_headers(headers: dict[str, str]) -> None:
    """Values are often credentials, so no refusal quotes one."""
    if len(headers) > MAX_HEADERS:
        raise invalid("headers", f"use at most {MAX_HEADERS}.")
    seen = set()
    for name, value in headers.items():
        if fault := name_fault(name):
            raise invalid("headers", f"{fault}.")
        if name.lower() in seen:
            raise invalid("headers", f"{name} is there twice, in different letter case. Keep one.")
        seen.add(name.lower())
        if len(value) > MAX_VALUE_CHARS:
            raise invalid("headers", f"keep the value of {name} to {MAX_VALUE_CHARS:,} characters.")
        if not value.isprintable():
            raise invalid("headers", f"remove line breaks and invisible characters from {name}.")
    if sum(len(name) + len(value) for name, value in headers.items()) > MAX_TOTAL_CHARS:
        raise invalid("headers", f"keep them to {MAX_TOTAL_CHARS:,} characters in all.")


def name_fault(name: str) -> str | None:
    """Why a header may not have this name, or None if it may."""
    if len(name) > MAX_NAME_CHARS or not _TOKEN.fullmatch(name):
        return (
            f"a name is 1 to {MAX_NAME_CHARS} letters, digits and hyphens, with no space or colon"
        )
    return f"{name} is reserved; use another name" if is_reserved(name) else None


def is_reserved(name: str) -> bool:
    # CGI-style servers read `Webhook_Id` as `Webhook-Id`.
    folded = name.lower().replace("_", "-")
    return folded in _RESERVED or folded.startswith(_RESERVED_PREFIXES)
