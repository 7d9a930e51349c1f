"""Ed25519 keys and `v1a` signatures, written as Standard Webhooks writes them."""

import base64
import re
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PRIVATE_PREFIX = "whsk_"
PUBLIC_PREFIX = "whpk_"
_SEED_BYTES = 32


def new_private_key(seed: bytes) -> str:
    return PRIVATE_PREFIX + base64.b64encode(seed).decode()


@lru_cache(maxsize=16_384)
def _load(private_key: str) -> Ed25519PrivateKey:
    """A private key is a seed of 32 bytes. Most tools write the public key after the seed."""
    digits = private_key.removeprefix(PRIVATE_PREFIX).rstrip("=")
    raw = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    key = Ed25519PrivateKey.from_private_bytes(raw[:_SEED_BYTES])
    if raw[_SEED_BYTES:] not in (b"", key.public_key().public_bytes_raw()):
        raise ValueError("what follows the seed is not its public key")
    return key


def is_private_key(text: str) -> bool:
    try:
        _load(text)
    except ValueError:
        return False
    return True


def is_public_key(text: str) -> bool:
    return re.fullmatch(PUBLIC_PREFIX + "[A-Za-z0-9+/]{43}=?", text) is not None


def public_bytes(private_key: str) -> bytes:
    return _load(private_key).public_key().public_bytes_raw()


def public_key(private_key: str) -> str:
    return PUBLIC_PREFIX + base64.b64encode(public_bytes(private_key)).decode()


def sign(private_key: str, event_id: str, timestamp_s: int, body: bytes) -> str:
    signature = _load(private_key).sign(f"{event_id}.{timestamp_s}.".encode() + body)
    return f"v1a,{base64.b64encode(signature).decode()}"
