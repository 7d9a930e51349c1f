"""Access tokens from OAuth2's client-credentials grant (RFC 6749, section 4.4)."""

import asyncio
import base64
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote, urlencode

import msgspec

from pombo.destinations.webhook.client import Client
from pombo.destinations.webhook.failure import Failure, Progress, refusal_cause, system_cause
from pombo.destinations.webhook.request import Request, encode_form
from pombo.destinations.webhook.response import Response
from pombo.destinations.webhook.tls import OwnTls
from pombo.domain.causes import with_detail
from pombo.domain.refusal import Refusal
from pombo.domain.targets import Target
from pombo.models import OAuth2

_MAX_TOKENS = 8192
_MAX_ANSWER_BYTES = 32 * 1024
_TOKEN = re.compile(r"[!-~]{1,16384}")  # It goes into a header.
# A token is renewed when a fifth of its life is left, or this much if that is less.
_MARGIN_S = 60
# For a server that states no life. If the token ends sooner, the receiver's 401 renews it.
_DEFAULT_LIFE_S = 3600
# Only these are shown (RFC 6749, section 5.2, and RFC 8707). Other text may quote the secret.
_ERROR_CODES = re.compile(
    rb'"error"\s*:\s*"(invalid_(?:request|client|grant|scope|target)'
    rb'|unauthorized_client|unsupported_grant_type|access_denied)"'
)


class _Grant(msgspec.Struct):
    access_token: str
    token_type: str | None = None
    expires_in: float | None = None


@dataclass(slots=True)
class _Held:
    token: str = ""
    renew_at: float = 0
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)


class Tokens:
    """Holds one token for each endpoint. An edit of its URL, `oauth2` or `tls` gets a new one."""

    def __init__(self, client: Client, judge_url: Callable[[str], Target]) -> None:
        self._client = client
        self._judge_url = judge_url
        self._held = lru_cache(_MAX_TOKENS)(lambda *_: _Held())

    async def get(
        self, request: Request, settings: OAuth2, progress: Progress, refused: str | None
    ) -> str:
        """`refused` is a token that the receiver has just answered with 401. Raises Failure."""
        tls = request.blocks.tls
        held = self._held(request.endpoint_id, request.url, settings, tls)
        if held.token == refused:
            held.renew_at = 0
        progress.timeout_error, progress.timeout_cause = "token_error", "timeout_token"
        async with held.fetching:
            if (asked_at := time.monotonic()) >= held.renew_at:
                own = OwnTls(request.endpoint_id, tls, usual_authorities=True) if tls else None
                held.token, life_s = await self._fetch(settings, own, Progress(request))
                held.renew_at = asked_at + life_s - min(_MARGIN_S, life_s / 5)
        progress.timeout_error = "timeout"
        return held.token

    async def _fetch(
        self, settings: OAuth2, own: OwnTls | None, progress: Progress
    ) -> tuple[str, float]:
        with closing(Response(_MAX_ANSWER_BYTES)) as response:
            response.kept_bytes = _MAX_ANSWER_BYTES
            try:
                target = self._judge_url(settings.token_url)
                message = _encode_grant(settings, target)
                await self._client.request(target, message, response, progress, own)
            except Failure as failure:
                if failure.error == "interrupted":
                    raise
                raise Failure("token_error", failure.cause) from None
            except Refusal as refusal:
                raise Failure("token_error", refusal_cause(refusal, settings.token_url)) from None
            except OSError as error:
                raise Failure("token_error", system_cause(error)) from None
        return _read_grant(response)


def _encode_grant(settings: OAuth2, target: Target) -> bytes:
    form = {
        "grant_type": "client_credentials",
        "scope": settings.scope,
        "audience": settings.audience,
        "resource": settings.resource,
    }
    basic_token = ""
    if settings.auth_method == "client_secret_post":
        form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
    else:
        # Section 2.3.1 has both parts escaped, unlike in plain Basic authentication.
        login = f"{quote(settings.client_id, safe='')}:{quote(settings.client_secret, safe='')}"
        basic_token = base64.b64encode(login.encode()).decode()
    body = urlencode({name: value for name, value in form.items() if value})
    return encode_form(target, body, basic_token)


def _read_grant(response: Response) -> tuple[str, float]:
    """The token, and its life in seconds."""
    if response.error:
        raise Failure("token_error", response.cause or "token_unusable")
    if not response.successful:
        code = _ERROR_CODES.search(response.body_start)
        detail = f"{response.status_code} {code[1].decode()}" if code else response.status_code
        raise Failure("token_error", with_detail("token_refused", detail))
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        # Not strict, because some servers give `expires_in` as a string.
        grant = msgspec.json.decode(response.body_start, type=_Grant, strict=False)
        is_bearer = (grant.token_type or "bearer").lower().startswith("bearer")
        if is_bearer and _TOKEN.fullmatch(grant.access_token):
            stated_s = grant.expires_in or 0
            return grant.access_token, stated_s if stated_s > 0 else _DEFAULT_LIFE_S
    raise Failure("token_error", "token_unusable")
