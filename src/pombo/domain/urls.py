"""Endpoint URLs: which are accepted, how they are saved, and how much of one is shown."""

import re

from pombo.domain.addresses import Network, classify, is_safe
from pombo.domain.refusal import Refusal
from pombo.domain.targets import ANY, HTTP, Target, UnescapedCredentials, parse_target

MAX_URL_CHARS = 4096
PULL_SCHEME = "pull://"  # With the id of a pull endpoint, this stands wherever a URL is shown.

# `https://user:123/x@example.com/` is a valid URL, of the host `user` and the port 123. It was
# probably meant as a login with the password `123/x`. This pattern finds such URLs by two signs:
# the host has no dot, and a later @ is followed by something that looks like a host.
_PASSWORD_AS_PORT = re.compile(
    r"[^/]*+//(?![^/?#]*localhost[:/])(?:[^/?#@:]*+:[^/?#@]*+@[^/?#.\[]*+|[^/?#.:\[]*+:\d*+)"
    r"(?![^@]*[?&][\w-]+=)(?:/[^@#]*+@[\w-]+[.:/]|\?[^@#]*+@)",
    re.IGNORECASE,
)


def normalize_url(text: str, network: Network, schemes: tuple[str, ...] = HTTP) -> str:
    """The form to save and compare. The fragment is dropped, as it is never sent."""
    target = judge_url(text, network, schemes)
    # This check is not in `judge_url`, because the sender calls that on URLs already saved.
    if _PASSWORD_AS_PORT.match(text):
        raise _invalid(UnescapedCredentials())
    url = target.url(target.credentials)
    _check_length(url)  # Escaping can make it longer.
    return url


def judge_url(text: str, network: Network, schemes: tuple[str, ...] = HTTP) -> Target:
    """Refuses all that can be refused without a lookup. Names are judged when dialled."""
    text = text.strip()
    _check_length(text)
    try:
        target = parse_target(text, schemes)
    except ValueError as error:
        raise _invalid(error) from None
    plain, secure = schemes
    if target.scheme == plain and not network.allow_http:
        detail = f"`url`: plain {plain.upper()} is not allowed. Use {secure}://."
        raise Refusal("insecure_url", detail)
    if target.address and not is_safe(target.address, network):
        raise Refusal(
            "unsafe_address",
            f"`url`: {target.host} is not a public address ({classify(target.address)}). "
            "Use one that can be reached from the internet.",
        )
    return target


def origin(url: str) -> str:
    """The only part of a URL that may be logged."""
    return url if url.startswith(PULL_SCHEME) else parse_target(url, ANY).origin


def mask_url(url: str) -> str:
    if url.startswith(PULL_SCHEME):
        return url
    target = parse_target(url, ANY)
    return target.url("***" if target.credentials else "")


def _invalid(error: ValueError) -> Refusal:
    case = "unescaped_password" if isinstance(error, UnescapedCredentials) else None
    return Refusal("invalid_url", f"`url`: {error}.", case=case)


def _check_length(url: str) -> None:
    if len(url) > MAX_URL_CHARS:
        raise Refusal("invalid_url", f"`url`: use at most {MAX_URL_CHARS:,} characters.")
