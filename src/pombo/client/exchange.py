"""The retry rules of both clients: what an answer means, and whether and when to try again."""

import random
from typing import Generic, TypeVar

import msgspec

from pombo.client.errors import PomboError
from pombo.client.request import Request
from pombo.client.wire.base import Access, Answer, Unanswered
from pombo.models import Problem

T = TypeVar("T")

FIRST_WAIT_S = 0.25
LONGEST_BACKOFF_S = 8
LONGEST_RETRY_AFTER_S = 30

FAILURES = (PomboError, Unanswered)


class Exchange(Generic[T]):
    """One call, over all of its tries. It does no I/O: the client sends the request and waits."""

    def __init__(self, request: Request[T], access: Access, retries: int) -> None:
        self._request, self._access, self._retries = request, access, retries
        self._failures = 0
        self._maybe_done = False  # Whether the server may have carried out an earlier try.

    def result(self, answer: Answer) -> T:
        # If the answer to an earlier DELETE was lost, a 404 now means that it succeeded.
        gone = self._request.method == "DELETE" and answer.status == 404
        if not (200 <= answer.status < 300 or (gone and self._maybe_done)):
            raise _refusal(answer)
        try:
            return self._request.read(answer.content)
        except msgspec.DecodeError as error:
            detail = f"The answer is not one of Pombo's API: {error}."
            raise PomboError("invalid_response", detail, answer.status) from None

    def wait_s(self, failure: PomboError | Unanswered) -> float:
        """Return how long to wait before trying again, or raise the error to give up."""
        error = failure if isinstance(failure, PomboError) else self.unanswered(failure)
        not_done = (
            isinstance(failure, Unanswered) and not failure.maybe_sent
        ) or error.status == 429
        temporary = error.status is None or error.status == 408 or error.status >= 500
        asked_s = error.retry_after_s or 0
        if (
            not (not_done or (temporary and self._request.repeatable))
            or self._failures >= self._retries
            or asked_s > LONGEST_RETRY_AFTER_S
        ):
            raise error
        backoff_s = min(FIRST_WAIT_S * 2.0**self._failures, LONGEST_BACKOFF_S)
        self._failures += 1
        self._maybe_done |= not not_done
        # The random part keeps the clients of a restarted server from all coming back at once.
        return asked_s + backoff_s * random.uniform(0.5, 1)

    def unanswered(self, failure: Unanswered) -> PomboError:
        code = "timeout" if failure.timed_out else "connection_error"
        return PomboError(code, f"No answer from {self._access.origin}: {failure}")


def _refusal(answer: Answer) -> PomboError:
    status = answer.status
    header = answer.retry_after
    retry_after_s = int(header) if header.isdecimal() and len(header) < 10 else None
    try:
        problem = msgspec.json.decode(answer.content, type=Problem)
    except msgspec.DecodeError:
        detail = f"The answer, HTTP {status}, is not one of Pombo's API. Check the URL."
        return PomboError("invalid_response", detail, status, retry_after_s)
    return PomboError(problem.code, problem.detail, status, retry_after_s)
