"""Validates an event's data against a JSON Schema.

Compiling and checking can take exponential time and memory, and cannot be interrupted. Only
`pombo.checker` calls these methods, because it knows where each call is safe to run.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pombo.checker.schema_cost import Cost
from pombo.domain import envelopes
from pombo.domain.refusal import Refusal, brief, invalid

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MAX_PATTERN_BYTES = 1024 * 1024  # Once compiled.


class Schema:
    """A schema is compiled on first use, so a stored one cannot delay or stop a node's start."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._validator: Validator | None = None

    @cached_property
    def cost(self) -> Cost:
        return Cost(envelopes.parse(self.text))

    def compile(self) -> "Validator":
        self._validator = self._validator or _compile(envelopes.parse(self.text))
        return self._validator

    def fits(self, data: Any) -> bool:
        try:
            return self.compile().is_valid(data)
        except ValueError:  # The data is too deep for the library.
            return False

    def explain(self, field: str, data: Any) -> Refusal:
        """Why data does not fit. It can cost far more than `fits`: the library lists every fault
        under every alternative of an `anyOf` or a `oneOf`, at every level of the data."""
        try:
            self.compile().validate(data)
        except ValueError as error:
            return _mismatch(_explain(field, error))
        return unexplained(field)


def unexplained(field: str) -> Refusal:
    return _mismatch(f"`{field}`: the value does not fit.")


def _mismatch(fault: str) -> Refusal:
    return Refusal("schema_mismatch", f"{fault} See this event type's schema.")


def _compile(document: Any) -> "Validator":
    import jsonschema_rs  # Large, and most nodes never need it.

    if not isinstance(document, dict | bool):
        raise invalid("schema", "give a JSON Schema, which is an object.")
    try:
        return jsonschema_rs.validator_for(
            document,
            offline=True,
            # This engine never backtracks, so a match takes time in proportion to the text.
            pattern_options=jsonschema_rs.RegexOptions(size_limit=_MAX_PATTERN_BYTES),
            validate_formats=True,
            mask="the value",  # Errors must not quote the data: they can outlive its retention.
        )
    except ValueError as error:
        raise Refusal(
            "invalid_request",
            f"{_explain('schema', error)} Give a valid JSON Schema that refers only to its own "
            "parts, and has no lookaround or backreference in its patterns.",
        ) from None


def _explain(field: str, error: ValueError) -> str:
    """The library raises a plain ValueError for a value that is too deep to describe."""
    path: Iterable[str | int] = getattr(error, "instance_path", ())
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"`{field}{brief(steps)}`: {brief(getattr(error, 'message', str(error)))}."
