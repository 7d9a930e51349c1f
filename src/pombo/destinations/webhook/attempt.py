"""One attempt from start to outcome, under one deadline."""

import secrets
import time
from functools import lru_cache, partial

from msgspec.structs import replace

from pombo.destinations.webhook.client import Client
from pombo.destinations.webhook.failure import Progress
from pombo.destinations.webhook.oauth2 import Tokens
from pombo.destinations.webhook.redirects import redirect_cause
from pombo.destinations.webhook.request import Request, answers_challenge, encode_post, masker_of
from pombo.destinations.webhook.resolver import Resolver
from pombo.destinations.webhook.response import Response
from pombo.destinations.webhook.tls import OwnTls
from pombo.domain.addresses import Network
from pombo.domain.causes import with_detail
from pombo.domain.outcome import Outcome
from pombo.domain.urls import judge_url


class Sender:
    """Create it inside a running loop. Raises OSError if `network.ca_file` cannot be loaded."""

    def __init__(self, network: Network, *, max_idle: int, resolver: Resolver | None = None):
        self.client = Client(network, max_idle, resolver)
        self.judge_url = lru_cache(maxsize=16_384)(partial(judge_url, network=network))
        self._tokens = Tokens(self.client, self.judge_url)

    async def send(self, request: Request) -> Outcome:
        """Raises nothing but cancellation."""
        started = time.monotonic()
        response = _new_response(request)
        progress = Progress(request)
        challenge = secrets.token_urlsafe(32) if request.challenge else None
        try:
            async with progress.deadline():
                target = self.judge_url(request.url)
                oauth2, tls, token = request.blocks.oauth2, request.blocks.tls, None
                own = OwnTls(request.endpoint_id, tls) if tls else None
                for is_repeat in False, True:
                    if oauth2:
                        token = await self._tokens.get(request, oauth2, progress, refused=token)
                        bearer = {"Authorization": f"Bearer {token}"}
                        request = replace(request, headers=request.headers | bearer)
                    message = encode_post(request, target, challenge)
                    await self.client.request(target, message, response, progress, own)
                    if not oauth2 or response.status_code != 401 or is_repeat:
                        break
                    # The token may have been revoked. The receiver has not taken the event.
                    response.close()
                    response, progress.sent = _new_response(request), False
        except Exception as raised:
            response.fail(*progress.explain(raised))
        finally:
            response.close()
        return _outcome(request, challenge, response, progress.sent, time.monotonic() - started)

    async def close(self) -> None:
        """Closes the idle connections. The caller must finish or cancel attempts under way."""
        await self.client.close()


def _new_response(request: Request) -> Response:
    return Response(request.max_response_bytes, not request.oversized_fails)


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
