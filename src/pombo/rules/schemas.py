"""Holding an event's data to a JSON Schema."""

from collections.abc import Iterable
from typing import Any

from pombo.rules import envelopes
from pombo.rules.refusal import Refusal, invalid

_MAX_PATTERN_BYTES = 1024 * 1024  # Once compiled.
_MAX_SAID = 300


class Schema:
    def __init__(self, text: str) -> None:
        import jsonschema_rs  # Large, and most nodes never need it.

        self.text = text
        document = envelopes.parse(text)
        if not isinstance(document, dict | bool):
            raise invalid("schema", "give a JSON Schema, which is an object.")
        try:
            self._validator = jsonschema_rs.validator_for(
                document,
                offline=True,
                # This engine never backtracks, so a match takes time in proportion to the text.
                pattern_options=jsonschema_rs.RegexOptions(size_limit=_MAX_PATTERN_BYTES),
                validate_formats=True,
                mask="the value",  # A refusal is kept for longer than the data may be.
            )
        except ValueError as error:
            raise Refusal(
                "invalid_request",
                f"{_explain('schema', error)} Give a valid JSON Schema that refers only to its own "
                "parts, and has no lookaround or backreference in its patterns.",
            ) from None

    def check(self, field: str, data: Any) -> None:
        try:
            self._validator.validate(data)
        except ValueError as error:
            detail = f"{_explain(field, error)} See this event type's schema."
            raise Refusal("schema_mismatch", detail) from None


def _explain(field: str, error: ValueError) -> str:
    """The library raises a plain ValueError for a value that is too deep to describe."""
    path: Iterable[str | int] = getattr(error, "instance_path", ())
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"`{field}{_brief(steps)}`: {_brief(getattr(error, 'message', str(error)))}."


def _brief(text: str) -> str:
    """Keys come from the data: they can be huge, or hold a NUL, which PostgreSQL cannot store."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:_MAX_SAID])
    return shown + "…" if len(text) > _MAX_SAID else shown
