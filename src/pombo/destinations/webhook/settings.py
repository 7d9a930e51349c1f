"""Checks a webhook's `oauth2` and `tls` blocks when they are saved."""

import ssl

from msgspec.structs import replace

from pombo.destinations.webhook.tls import context_with
from pombo.domain import certificates
from pombo.domain.addresses import Network
from pombo.domain.records import Credentials
from pombo.domain.refusal import Refusal, invalid
from pombo.domain.targets import ANY, parse_target
from pombo.domain.urls import normalize_url
from pombo.models import OAuth2, Tls


def check_blocks(given: Credentials, network: Network) -> Credentials:
    if given.oauth2:
        if parse_target(given.url).credentials or "authorization" in map(str.lower, given.headers):
            detail = "the token is sent as Authorization. Remove that header, or the URL's login."
            raise invalid("oauth2", detail, "oauth2_and_login")
        given = replace(given, oauth2=_check_oauth2(given.oauth2, network))
    if given.tls:
        if not (scheme := parse_target(given.url, ANY).scheme).endswith("s"):
            detail = f"it needs a URL that starts with {scheme}s://."
            raise invalid("tls", detail, "tls_without_https")
        given = replace(given, tls=_check_tls(given.tls))
    return given


def _check_oauth2(given: OAuth2, network: Network) -> OAuth2:
    try:
        token_url = normalize_url(given.token_url, network)
    except Refusal as refusal:
        detail = refusal.detail.replace("`url`", "`oauth2.token_url`", 1)
        raise Refusal(refusal.code, detail, case="oauth2_token_url") from None
    if parse_target(token_url).credentials:
        detail = "give the login as `client_id` and `client_secret`, not in the URL."
        raise invalid("oauth2.token_url", detail, "oauth2_token_url")
    return replace(given, token_url=token_url)


def _check_tls(given: Tls) -> Tls:
    saved = certificates.normalize(given)
    try:
        context_with(saved)
    except ssl.SSLError as error:  # Such as a signature that the operator's policy finds too weak.
        reason = (error.reason or "unreadable").lower().replace("_", " ")
        raise invalid("tls", f"OpenSSL refuses it: {reason}.") from None
    return saved
