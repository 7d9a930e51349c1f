"""The exception that ends an attempt, and the cause to report for each socket or TLS error.

The text of an operating system's error can name an address, so it never becomes part of a cause.
"""

import asyncio
import errno
import re
import ssl
import time

import structlog

from pombo.destinations.webhook.request import Request
from pombo.domain.addresses import classify
from pombo.domain.causes import with_detail
from pombo.domain.refusal import Refusal
from pombo.domain.targets import ANY, parse_target
from pombo.models import AttemptError

log = structlog.get_logger()

# When a name's addresses fail in different ways, the earliest row that applies is reported.
_SYSTEM_CAUSES = {
    "out_of_resources": {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM},
    "connection_refused": {errno.ECONNREFUSED},
    "connection_reset": {errno.ECONNRESET, errno.EPIPE},
    "unreachable": {errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EAFNOSUPPORT, errno.ETIMEDOUT},
}
# The keys are the numbers of the X509_V_ERR_ constants in OpenSSL's x509_vfy.h.
_CERTIFICATE_CAUSES = {
    2: "certificate_unknown_issuer",
    9: "certificate_not_yet_valid",
    10: "certificate_expired",
    18: "certificate_self_signed",
    19: "certificate_untrusted",
    20: "certificate_unknown_issuer",
    21: "certificate_unknown_issuer",
    62: "certificate_wrong_name",
    64: "certificate_wrong_name",
}
_TLS_CAUSES = {
    "UNSUPPORTED_PROTOCOL": "tls_version",
    "TLSV1_ALERT_PROTOCOL_VERSION": "tls_version",
    "SSLV3_ALERT_HANDSHAKE_FAILURE": "tls_refused",
    "TLSV1_UNRECOGNIZED_NAME": "tls_unknown_name",
    "TLSV13_ALERT_CERTIFICATE_REQUIRED": "tls_client_certificate",
    "TLSV1_ALERT_UNKNOWN_CA": "tls_client_refused",
    "SSLV3_ALERT_BAD_CERTIFICATE": "tls_client_refused",
    "SSLV3_ALERT_CERTIFICATE_EXPIRED": "tls_client_refused",
    "SSLV3_ALERT_CERTIFICATE_REVOKED": "tls_client_refused",
    "SSLV3_ALERT_CERTIFICATE_UNKNOWN": "tls_client_refused",
    "SSLV3_ALERT_UNSUPPORTED_CERTIFICATE": "tls_client_refused",
}


class Failure(Exception):
    """`cause` is in the stored form that `domain/causes.py` describes."""

    def __init__(self, error: AttemptError, cause: str) -> None:
        super().__init__(error, cause)
        self.error = error
        self.cause = cause


class Progress:
    """How far an attempt has come. A timeout can strike at any step, so each step notes it here."""

    timeout_error: AttemptError = "timeout"
    timeout_cause = "timeout_lookup"
    sent = False

    def __init__(self, request: Request) -> None:
        self._request = request

    def check_lease(self) -> None:
        """Past its lease, another node may be making this same attempt."""
        if time.monotonic() >= self._request.lease_ends:
            raise Failure("interrupted", "started_late")

    def deadline(self) -> asyncio.Timeout:
        """The limit to put around all of the attempt's steps."""
        self.check_lease()
        left_s = self._request.lease_ends - time.monotonic()
        self._limit = asyncio.timeout(min(self._request.timeout_s, left_s))
        return self._limit

    def explain(self, raised: Exception) -> tuple[AttemptError, str]:
        """The error and the cause to record for an exception that ended the attempt."""
        match raised:
            case Failure():
                return raised.error, raised.cause
            case Refusal():
                return "unsafe_address", refusal_cause(raised, self._request.url)
            case OSError() if self._limit.expired():
                return self.timeout_error, self.timeout_cause
            case OSError():
                return "connection_error", system_cause(raised)
        # Only the type is logged, because the error's text may quote the URL or a header.
        log.error("attempt_crashed", event_id=self._request.event_id, cause=type(raised).__name__)
        return "connection_error", "internal_error"


def refusal_cause(refusal: Refusal, url: str) -> str:
    """For a URL that was saved under a looser configuration."""
    if refusal.code == "unsafe_address" and (address := parse_target(url, ANY).address):
        return f"unsafe_{classify(address)}"
    return refusal.code


def system_cause(error: BaseException) -> str:
    # aiohappyeyeballs joins the errors of several addresses into one, and keeps only their text.
    numbers = set(map(int, re.findall(r"\[Errno (\d+)\]", str(error))))
    for cause, known in _SYSTEM_CAUSES.items():
        if numbers & known:
            return cause
    return "connection_failed"


def tls_cause(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        known = _CERTIFICATE_CAUSES.get(error.verify_code)
        return known or with_detail("certificate_invalid", error.verify_message)
    reason = error.reason or "UNKNOWN"
    return _TLS_CAUSES.get(reason) or with_detail("tls_failed", reason.lower().replace("_", " "))
