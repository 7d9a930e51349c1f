"""One attempt from start to outcome, under one deadline."""

import asyncio
import secrets
import time
from functools import lru_cache, partial

import structlog

from pombo.destinations.webhook.connection import Connection
from pombo.destinations.webhook.dialler import Dialler
from pombo.destinations.webhook.failure import Failure, Progress, system_cause
from pombo.destinations.webhook.pool import Pool
from pombo.destinations.webhook.redirects import redirect_cause
from pombo.destinations.webhook.request import Request, answers_challenge, encode_post, masker_of
from pombo.destinations.webhook.resolver import DnsResolver, Resolver
from pombo.destinations.webhook.response import Response
from pombo.domain.addresses import Network, classify
from pombo.domain.causes import with_detail
from pombo.domain.outcome import Outcome
from pombo.domain.refusal import Refusal
from pombo.domain.targets import parse_target
from pombo.domain.urls import judge_url

log = structlog.get_logger()


class Sender:
    """Create it inside a running loop. Raises OSError if `network.ca_file` cannot be loaded."""

    def __init__(self, network: Network, *, max_idle: int, resolver: Resolver | None = None):
        self._dns: DnsResolver | None = None
        if resolver is None:
            resolver = self._dns = DnsResolver(list(network.nameservers))
        self._dialler = Dialler(network, resolver)
        self._pool = Pool(max_idle)
        self._judge_url = lru_cache(maxsize=16_384)(partial(judge_url, network=network))

    async def send(self, request: Request) -> Outcome:
        """Raises nothing but cancellation."""
        started = time.monotonic()
        response = Response(request.max_response_bytes, not request.oversized_fails)
        progress = Progress()
        challenge = secrets.token_urlsafe(32) if request.challenge else None
        try:
            _check_lease(request)
            async with asyncio.timeout(
                min(request.timeout_s, request.lease_ends - started)
            ) as limit:
                await self._post(request, challenge, response, progress)
        except Failure as failure:
            response.fail(failure.error, failure.cause)
        except Refusal as refusal:
            # The URL was saved under a looser configuration.
            response.fail("unsafe_address", _refusal_cause(refusal, request.url))
        except OSError as error:
            if limit.expired():
                response.fail("timeout", progress.timeout_cause)
            else:
                response.fail("connection_error", system_cause(error))
        except Exception as error:
            # Only the type is logged, because the error's text may quote the URL or a header.
            log.error("attempt_crashed", event_id=request.event_id, cause=type(error).__name__)
            response.fail("connection_error", "internal_error")
        finally:
            response.close()
        return _outcome(request, challenge, response, progress.sent, time.monotonic() - started)

    async def close(self) -> None:
        """Closes the idle connections. The caller must finish or cancel attempts under way."""
        self._pool.close()
        if self._dns:
            await self._dns.close()

    async def _post(
        self, request: Request, challenge: str | None, response: Response, progress: Progress
    ) -> None:
        target = self._judge_url(request.url)
        message = encode_post(request, target, challenge)
        exchange = partial(self._exchange, target.origin, request, message, response, progress)
        if connection := self._pool.take(target.origin):
            try:
                return await exchange(connection)
            except Failure:
                # The server may have closed the idle connection just as it was reused. If it
                # sent nothing, the request is repeated once, on a new connection.
                if response.wire_bytes or connection.renegotiated:
                    raise
        _check_lease(request)
        connection = await self._dialler.dial(target, progress)
        await exchange(connection)

    async def _exchange(
        self,
        origin: str,
        request: Request,
        message: bytes,
        response: Response,
        progress: Progress,
        connection: Connection,
    ) -> None:
        reusable = False
        try:
            _check_lease(request)
            progress.sent = True
            reusable = await connection.exchange(message, response)
        except asyncio.CancelledError:
            progress.timeout_cause = _timeout_cause(connection, response)
            raise
        finally:
            if reusable:
                self._pool.put(origin, connection)
            else:
                connection.close()


def _check_lease(request: Request) -> None:
    """Past its lease, another node may be making this same attempt."""
    if time.monotonic() >= request.lease_ends:
        raise Failure("interrupted", "started_late")


def _timeout_cause(connection: Connection, response: Response) -> str:
    if connection.uploading:
        return "timeout_upload"
    return "timeout_reading" if response.wire_bytes else "timeout_answer"


def _refusal_cause(refusal: Refusal, url: str) -> str:
    if refusal.code == "unsafe_address" and (address := parse_target(url).address):
        return f"unsafe_{classify(address)}"
    return refusal.code


def _outcome(
    request: Request, challenge: str | None, response: Response, sent: bool, duration_s: float
) -> Outcome:
    error, cause = response.error, response.cause
    if response.oversized and request.oversized_fails:
        error = "response_too_large"
        cause = with_detail("answer_too_large", request.max_response_bytes)
    elif (
        challenge
        and response.successful
        and not answers_challenge(request.secrets, challenge, response.challenge_answer)
    ):
        error = "challenge_mismatch"
        cause = "challenge_wrong" if response.challenge_answer else "challenge_missing"
    elif response.location and not error and 300 <= (response.status_code or 0) < 400:
        cause = redirect_cause(request.url, response.location, masker_of(request))
    return Outcome(
        status_code=response.status_code,
        error=error,
        duration_us=int(duration_s * 1e6),
        excerpt=response.body_start and masker_of(request).excerpt(response.body_start),
        retry_after=response.retry_after,
        cause=cause,
        sent=sent,
    )
