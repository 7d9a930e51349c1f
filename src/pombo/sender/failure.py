"""How a step of an attempt gives up."""

from pombo.models import AttemptError


class Failure(Exception):
    def __init__(self, error: AttemptError, cause: str | None = None) -> None:
        super().__init__(error)
        self.error = error
        self.cause = cause
