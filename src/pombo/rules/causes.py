"""Why an attempt failed, more exactly than its error code says.

A cause is stored as a code, then a space and a detail if its sentence has a place for one:
`connection_refused`, or `proxy_refused 403`. The sentence is made when the cause is read, so the
portal can translate it. Customers read causes, so a detail must hold no secret and say nothing
about the operator's network. Codes are stored, so none may be renamed or removed.
"""

_MAX_DETAIL = 200

SENTENCES = {
    # Reading the answer.
    "redirect": "The answer is a redirect to {detail}, which is not followed.",
    "not_http": "The answer is not HTTP.",
}


def with_detail(code: str, detail: object) -> str:
    """The stored form of a cause. Characters that cannot be printed are left out."""
    return f"{code} {''.join(filter(str.isprintable, str(detail)[:_MAX_DETAIL]))}"


def read(cause: str | None) -> tuple[str | None, str | None, str | None]:
    """The English sentence, the code and the detail of a stored cause."""
    if cause is None:
        return None, None, None
    code, _, detail = cause.partition(" ")
    # A newer node that shares the database may have stored a code that this one does not know.
    return SENTENCES.get(code, code).format(detail=detail), code, detail or None
