"""An endpoint's `tls` block: reading its PEM as people paste it, and when it expires."""

import re
from base64 import b64decode
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from pombo.domain.refusal import invalid
from pombo.domain.times import DAY, from_datetime
from pombo.models import Tls

# Each handshake signs with the key, and one of 8,192 bits takes some 50 ms to do so.
_RSA_BITS = range(2048, 4097)
_MAX_CHAIN_CHARS = 16_000  # It must fit in a pipe, which holds 16 KiB on macOS.
_NOTICE_DAYS = (30, 7, 1)
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,30})-----([^-]*)-----END \1-----")
_PEM = serialization.Encoding.PEM


def normalize(given: Tls) -> Tls:
    """The form to save, which holds only the blocks that each field is for. Raises Refusal.

    So one file with a certificate and its key can be given as both, and the key is not shown.
    """
    ca = _to_pem(_certificates(given.ca, "tls.ca")) if given.ca else None
    if not (given.certificate or given.key):
        if ca is None:
            raise invalid("tls", "give `certificate` and `key`, or `ca`, or all three.")
        return Tls(ca=ca)
    if not (given.certificate and given.key):
        missing = "tls.key" if given.certificate else "tls.certificate"
        raise invalid(missing, "a certificate and its key go together.", "tls_pair")
    chain, key = _certificates(given.certificate, "tls.certificate"), _private_key(given.key)
    own = [each for each in chain if _is_for(each, key)]
    if not own:
        raise invalid("tls.key", "it is not the key of this certificate.", "tls_other_key")
    certificate = _to_pem([own[0], *(each for each in chain if each not in own)])
    if len(certificate) > _MAX_CHAIN_CHARS:
        raise invalid("tls.certificate", "give only the certificate and its intermediates.")
    plain = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Tls(certificate=certificate, key=plain.decode(), ca=ca)


def next_notice_at(saved: Tls, now: int) -> int | None:
    """When the platform should next be told of the coming expiry. None after the last notice."""
    times = [expiry(saved) - days * DAY for days in _NOTICE_DAYS]
    return min((at for at in times if at > now), default=None)


@lru_cache(maxsize=1024)
def expiry(saved: Tls) -> int:
    """When a certificate in the client's chain expires, or the last authority if that is sooner."""
    ends = _ends(saved.certificate, "tls.certificate")
    if saved.ca:
        ends.append(max(_ends(saved.ca, "tls.ca")))
    return min(ends)


def _ends(text: str | None, field: str) -> list[int]:
    found = _certificates(text, field) if text else []
    return [from_datetime(each.not_valid_after_utc) for each in found]


def _blocks(text: str, label_end: str) -> list[bytes]:
    """Line breaks may be missing or written as \\n, as happens in forms and variables."""
    blocks = _BLOCK.findall(text.replace("\\n", "").replace("\\r", ""))
    return [b64decode("".join(body.split())) for label, body in blocks if label.endswith(label_end)]


def _certificates(text: str, field: str) -> list[x509.Certificate]:
    try:
        found = list(map(x509.load_der_x509_certificate, _blocks(text, "CERTIFICATE")))
        if [each.not_valid_after_utc for each in found]:  # A date is read only when asked for.
            return found
    except (ValueError, x509.InvalidVersion):
        pass
    detail = "give whole certificates in PEM, each from its -----BEGIN CERTIFICATE----- line."
    raise invalid(field, detail, "tls_not_certificate")


def _private_key(text: str) -> PrivateKeyTypes:
    if "ENCRYPTED PRIVATE KEY" in text or "4,ENCRYPTED" in text:
        detail = "it has a passphrase. Remove that with `openssl pkey -in FILE`."
        raise invalid("tls.key", detail, "tls_encrypted_key")
    try:
        [der] = _blocks(text, "PRIVATE KEY")
        # The full check of an RSA key would hold up the event loop for up to half a second.
        key = serialization.load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        detail = "give one whole private key in PEM, from its -----BEGIN line."
        raise invalid("tls.key", detail, "tls_not_key") from None
    if isinstance(key, rsa.RSAPrivateKey):
        usable = key.key_size in _RSA_BITS and _parts_agree(key.private_numbers())
    else:
        usable = isinstance(key, ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey)
    if not usable:
        detail = "use a valid ECDSA or Ed25519 key, or RSA of 2,048 to 4,096 bits."
        raise invalid("tls.key", detail, "tls_key_type")
    return key


def _parts_agree(key: rsa.RSAPrivateNumbers) -> bool:
    """Everything but that p and q are prime. It bounds each number, and so a signature's cost."""
    p, q, n, e = key.p, key.q, key.public_numbers.n, key.public_numbers.e
    return (
        p * q == n
        and n % 2 == 1
        and min(p, q) > 2
        and max(e, key.d, key.iqmp) < n
        and (key.dmp1, key.dmq1) == (key.d % (p - 1), key.d % (q - 1))
        and e * key.dmp1 % (p - 1) == e * key.dmq1 % (q - 1) == key.iqmp * q % p == 1
    )


def _is_for(certificate: x509.Certificate, key: PrivateKeyTypes) -> bool:
    try:
        return certificate.public_key() == key.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return False


def _to_pem(certificates: list[x509.Certificate]) -> str:
    return b"".join(each.public_bytes(_PEM) for each in certificates).decode()
