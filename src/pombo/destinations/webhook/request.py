"""What an attempt sends, and its bytes on the wire."""

from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version

import msgspec
from standardwebhooks import Webhook, WebhookVerificationError

from pombo.destinations.echoes import Masker, masker_for
from pombo.domain import ed25519
from pombo.domain.signatures import SignatureScheme, key_type_of
from pombo.domain.targets import Target, bracket
from pombo.models import Blocks, EndpointKind

USER_AGENT = f"User-Agent: Pombo/{version('pombo')}\r\n"
# Some firewalls refuse a request that has no Accept header.
_ACCEPT = "Accept: */*\r\n"


@lru_cache(maxsize=16_384)
def _hmac(secret: str) -> Webhook:
    """An endpoint with an Ed25519 key uses this only for challenges, keyed by the public half."""
    return Webhook(ed25519.public_bytes(secret) if key_type_of(secret) == "ed25519" else secret)


# A token or a private key makes a masker tens of KiB, and tokens keep changing, so few are kept.
_large_masker_for = lru_cache(maxsize=1024)(Masker)


class Request(msgspec.Struct, gc=False):
    """`secrets` are the live ones, newest first. `lease_ends` is on `time.monotonic()`'s clock."""

    url: str
    headers: dict[str, str]
    secrets: list[str]
    event_id: str
    body: bytes
    timestamp_s: int
    timeout_s: float
    lease_ends: float
    max_response_bytes: int
    oversized_fails: bool
    challenge: bool = False
    extra_signature: tuple[SignatureScheme, str] | None = None
    svix_headers: bool = False
    kind: EndpointKind = "webhook"
    blocks: Blocks = msgspec.field(default_factory=Blocks)  # With their real secrets.
    endpoint_id: str = ""
    event_type: str = ""
    ordinal: int = 0  # Tells the event's deliveries apart. A retry has the same, a resend another.


def encode_post(request: Request, target: Target, challenge: str | None) -> bytes:
    signatures = signatures_of(request)
    head = (
        f"POST {target.sent_path} HTTP/1.1\r\n"
        f"Host: {target.authority}\r\n"
        "Content-Type: application/json\r\n"
        f"Content-Length: {len(request.body)}\r\n"
        f"webhook-id: {request.event_id}\r\n"
        f"webhook-timestamp: {request.timestamp_s}\r\n"
        f"webhook-signature: {signatures}\r\n"
        f"{_optional_lines(request, target, signatures, challenge)}\r\n"
    )
    return head.encode() + request.body


def signatures_of(request: Request) -> str:
    return sign(request.secrets, request.event_id, request.timestamp_s, request.body)


def sign(secrets: list[str], event_id: str, timestamp_s: int, body: bytes) -> str:
    """The value of `webhook-signature`."""
    return " ".join([_sign(secret, event_id, timestamp_s, body) for secret in secrets])


def _sign(secret: str, event_id: str, timestamp_s: int, body: bytes) -> str:
    if key_type_of(secret) == "ed25519":
        return ed25519.sign(secret, event_id, timestamp_s, body)
    return _hmac(secret).sign(event_id, datetime.fromtimestamp(timestamp_s, UTC), body)


def encode_form(target: Target, form: str, basic_token: str) -> bytes:
    """A request to an OAuth2 server. `form` is URL-encoded, and `basic_token` may be empty."""
    login = f"Authorization: Basic {basic_token}\r\n" if basic_token else ""
    return (
        f"POST {target.sent_path} HTTP/1.1\r\n"
        f"Host: {target.authority}\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\n"
        f"Content-Length: {len(form)}\r\n"
        f"Accept: application/json\r\n{USER_AGENT}{login}\r\n{form}"
    ).encode()


def encode_connect(proxy: Target, address: str, port: int) -> bytes:
    authority = f"{bracket(address)}:{port}"
    login = f"Proxy-Authorization: Basic {proxy.basic_token()}\r\n" if proxy.credentials else ""
    return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{USER_AGENT}{login}\r\n".encode()


def answers_challenge(secrets: list[str], challenge: str, answer: str) -> bool:
    for secret in secrets:
        try:
            _hmac(secret).verify_endpoint_verification_response(challenge, answer)
        except WebhookVerificationError:
            continue
        return True
    return False


def _optional_lines(
    request: Request, target: Target, signatures: str, challenge: str | None
) -> str:
    """The headers that an endpoint can change.

    Where two share a name, the later in this order wins: Pombo's default, the URL's login, the
    endpoint's custom header, the extra signature.
    """
    lines = {"user-agent": USER_AGENT, "accept": _ACCEPT}
    headers = [("Authorization", f"Basic {target.basic_token()}")] if target.credentials else []
    headers += request.headers.items()
    if request.extra_signature:
        scheme, key = request.extra_signature
        headers += scheme.sign(key, request.event_id, request.timestamp_s, request.body).items()
    if request.svix_headers:
        headers.append(("svix-id", request.event_id))
        headers.append(("svix-timestamp", str(request.timestamp_s)))
        headers.append(("svix-signature", signatures))
    if challenge:
        headers.append(("webhook-challenge", challenge))
    for name, value in headers:
        lines[name.lower()] = f"{name}: {value}\r\n"
    return "".join(lines.values())


def masker_of(request: Request) -> Masker:
    """What hides this request's credentials in the answer."""
    keys = request.secrets
    if request.extra_signature:
        keys = [*keys, request.extra_signature[1]]
    for block in request.blocks.blocks().values():
        keys = [*keys, *block.secrets().values()]
    cached = _large_masker_for if request.blocks.oauth2 or request.blocks.tls else masker_for
    return cached(request.url, tuple(request.headers.values()), tuple(keys))
