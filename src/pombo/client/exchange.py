"""The retry rules of both clients: what an answer means, and whether and when to try again."""

import random
from typing import Generic, TypeVar

import httpx
import msgspec

from pombo.client.errors import PomboError
from pombo.client.request import Request
from pombo.models import Problem

T = TypeVar("T")

FIRST_WAIT_S = 0.25
LONGEST_BACKOFF_S = 8
LONGEST_RETRY_AFTER_S = 30

FAILURES = (PomboError, httpx.RequestError)
_NOTHING_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class Exchange(Generic[T]):
    """One call, over all of its tries. It does no I/O: the client sends `outgoing` and waits."""

    def __init__(self, request: Request[T], http: httpx.Client | httpx.AsyncClient, retries: int):
        self._request, self._retries = request, retries
        self._failures = 0
        self._maybe_done = False  # Whether the server may have carried out an earlier try.
        query = {key: value for key, value in request.query.items() if value is not None}
        self.outgoing = http.build_request(
            request.method,
            request.path,
            params=msgspec.to_builtins(query) or None,
            content=request.body,
            headers=None if request.body is None else {"Content-Type": "application/json"},
        )

    def result(self, response: httpx.Response) -> T:
        # If the answer to an earlier DELETE was lost, a 404 now means that it succeeded.
        gone = self._request.method == "DELETE" and response.status_code == 404
        if not (response.is_success or (gone and self._maybe_done)):
            raise _refusal(response)
        try:
            return self._request.read(response.content)
        except msgspec.DecodeError as error:
            detail = f"The answer is not one of Pombo's API: {error}."
            raise PomboError("invalid_response", detail, response.status_code) from None

    def wait_s(self, failure: PomboError | httpx.RequestError) -> float:
        """Return how long to wait before trying again, or raise the error to give up."""
        error = failure if isinstance(failure, PomboError) else self._unanswered(failure)
        not_done = isinstance(failure, _NOTHING_SENT) or error.status == 429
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

    def _unanswered(self, failure: httpx.RequestError) -> PomboError:
        code = "timeout" if isinstance(failure, httpx.TimeoutException) else "connection_error"
        url = self.outgoing.url
        cause = str(failure) or type(failure).__name__
        return PomboError(code, f"No answer from {url.scheme}://{url.netloc.decode()}: {cause}")


def _refusal(response: httpx.Response) -> PomboError:
    status = response.status_code
    header = response.headers.get("retry-after", "")
    retry_after_s = int(header) if header.isdecimal() and len(header) < 10 else None
    try:
        problem = msgspec.json.decode(response.content, type=Problem)
    except msgspec.DecodeError:
        detail = f"The answer, HTTP {status}, is not one of Pombo's API. Check the URL."
        return PomboError("invalid_response", detail, status, retry_after_s)
    return PomboError(problem.code, problem.detail, status, retry_after_s)
