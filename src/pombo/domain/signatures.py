"""Endpoint secrets, and extra signatures for receivers that still check another sender's format."""

import base64
import hmac
import re
from typing import Literal

import msgspec

from pombo.domain import ed25519
from pombo.domain.headers import name_fault
from pombo.domain.refusal import invalid
from pombo.models import KeyType

MIN_KEY_BYTES = 24
MAX_KEY_BYTES = 75

_SECRET = re.compile(r"whsec_(?P<digits>[A-Za-z0-9+/]+)={0,2}")


def new_secret(key: bytes, key_type: KeyType = "hmac") -> str:
    """`key` is 32 random bytes."""
    if key_type == "ed25519":
        return ed25519.new_private_key(key)
    return f"whsec_{base64.b64encode(key).decode()}"


def with_prefix(secret: str) -> str:
    """Svix takes a shared secret without its `whsec_`. Base64 has no underscore."""
    return secret if "_" in secret else f"whsec_{secret}"


def key_type_of(secret: str) -> KeyType:
    return "ed25519" if secret.startswith(ed25519.PRIVATE_PREFIX) else "hmac"


def for_receiver(secret: str) -> str:
    """What a receiver verifies with. Of an Ed25519 key, only the public half is ever shown."""
    return ed25519.public_key(secret) if key_type_of(secret) == "ed25519" else secret


def check_secret(secret: str) -> None:
    if secret.startswith(ed25519.PUBLIC_PREFIX):
        raise invalid("secret", "a whpk_ key can only verify. Give its whsk_ key, which signs.")
    if key_type_of(secret) == "hmac":
        _check_shared_secret(secret)
    elif not ed25519.is_private_key(secret):
        fix = "write whsk_ and the base64 of a 32-byte seed, or of the seed and its public key."
        raise invalid("secret", fix)


def _check_shared_secret(secret: str) -> None:
    """Padding is optional, as it is for the Standard Webhooks library."""
    match = _SECRET.fullmatch(secret)
    digits = len(match["digits"]) if match else 0
    # Four base64 digits hold three bytes. A single digit left over is not valid base64.
    if digits % 4 == 1 or not MIN_KEY_BYTES <= digits * 3 // 4 <= MAX_KEY_BYTES:
        raise invalid(
            "secret", f"write whsec_ and the base64 of {MIN_KEY_BYTES} to {MAX_KEY_BYTES} bytes."
        )


class SignatureScheme(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An HMAC of the template `signed`, sent in `header` as the template `value`."""

    header: str
    signed: str = "{body}"
    value: str = "{signature}"
    encoding: Literal["hex", "base64"] = "hex"
    algorithm: Literal["sha256", "sha1", "sha512"] = "sha256"
    timestamp_header: str | None = None

    def __post_init__(self) -> None:
        if fault := name_fault(self.header):
            raise ValueError(f"`header`: {fault}")
        if self.timestamp_header is not None:
            if fault := name_fault(self.timestamp_header):
                raise ValueError(f"`timestamp_header`: {fault}")
            if self.timestamp_header.lower() == self.header.lower():
                raise ValueError("`timestamp_header`: use a name other than that of `header`")
        _check_template("signed", self.signed, "{body}")
        _check_template("value", self.value, "{signature}")
        if not self.value.isprintable():
            raise ValueError("`value`: remove the line breaks and invisible characters")

    def sign(self, key: str, event_id: str, timestamp_s: int, body: bytes) -> dict[str, str]:
        """The headers to add to a request. The key's UTF-8 bytes are used as they are."""

        def fill(template: str) -> str:
            return template.replace("{timestamp}", str(timestamp_s)).replace("{id}", event_id)

        # The body goes in last, so that nothing in it is taken for a placeholder.
        signed = fill(self.signed).encode().replace(b"{body}", body)
        digest = hmac.digest(key.encode(), signed, self.algorithm)
        signature = digest.hex() if self.encoding == "hex" else base64.b64encode(digest).decode()
        headers = {self.header: fill(self.value).replace("{signature}", signature)}
        if self.timestamp_header is not None:
            headers[self.timestamp_header] = str(timestamp_s)
        return headers


def _check_template(key: str, template: str, required: str) -> None:
    used = set(re.findall(r"\{[^{}]*\}", template))
    if required not in used or not used <= {required, "{id}", "{timestamp}"}:
        raise ValueError(
            f"`{key}`: it needs {required}, and may also have {{id}} and {{timestamp}}"
        )
