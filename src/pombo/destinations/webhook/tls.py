"""The TLS contexts: the one that endpoints share, and those of endpoints with a `tls` block."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from pombo.models import Tls

_MAX_OWN_CONTEXTS = 4096
_PEM_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_HASHED_NAME = "[0-9a-f]" * 8 + ".[0-9]"


class OwnTls(NamedTuple):
    """Connections, sessions and contexts are kept under this, so no other endpoint gets them."""

    endpoint_id: str
    settings: Tls
    # Whether the usual authorities are trusted beside `settings.ca`, as for a token's server.
    usual_authorities: bool = False


class Contexts:
    """Raises OSError if `ca_file` cannot be loaded."""

    def __init__(self, ca_file: str | None) -> None:
        self._ca_file = ca_file
        self.shared = _for_webhooks(ssl.create_default_context())
        if ca_file:
            self.shared.load_verify_locations(ca_file)
        self.own = lru_cache(_MAX_OWN_CONTEXTS)(self._make_own)

    def _make_own(self, own: OwnTls) -> ssl.SSLContext:
        context = context_with(own.settings)
        if own.usual_authorities or not own.settings.ca:
            context.verify_flags |= self.shared.verify_flags
            directory, others = self._usual_authorities
            if directory or others:
                context.load_verify_locations(capath=directory, cadata=others or None)
        return context

    @cached_property
    def _usual_authorities(self) -> tuple[str | None, str]:
        """What `shared` trusts: the system's directory, and as PEM those that are not in it.

        To load the system's whole file takes tens of milliseconds and a megabyte for each context.
        OpenSSL reads from the directory only the authority that a handshake needs.
        """
        paths = ssl.get_default_verify_paths()
        hashed = Path(paths.capath).glob(_HASHED_NAME) if paths.capath else []
        in_directory = {pem for path in hashed for pem in _certificates_in(path)}
        files = [Path(name) for name in (paths.cafile, self._ca_file) if name]
        others = {pem for path in files for pem in _certificates_in(path)} - in_directory
        return paths.capath, "\n".join(others)


def context_with(settings: Tls) -> ssl.SSLContext:
    """A context that trusts only `settings.ca`. Raises SSLError if OpenSSL refuses a part."""
    context = _for_webhooks(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    if settings.ca:
        # A customer may give an intermediate, or the server's own certificate, as the authority.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=settings.ca)
    if settings.certificate and settings.key:
        with _as_file(settings.certificate) as certificate, _as_file(settings.key) as key:
            context.load_cert_chain(certificate, key, password="")
    return context


def _for_webhooks(context: ssl.SSLContext) -> ssl.SSLContext:
    # From Python 3.13 the default refuses certificates that curl and browsers accept, such as an
    # authority made by a plain `openssl req -x509`, which has no key usage extension.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # This is how a TLS 1.3 server asks for a client certificate once it has seen the path.
    # A TLS 1.2 server renegotiates instead.
    context.post_handshake_auth = True
    context.set_alpn_protocols(["http/1.1"])
    return context


def _certificates_in(path: Path) -> list[str]:
    with suppress(OSError):  # OpenSSL too passes over a link that leads nowhere.
        return _PEM_CERTIFICATE.findall(path.read_text("latin-1"))
    return []


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """Python loads a key only from a path. This one is a pipe's, so the key reaches no disk."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            os.set_blocking(writing, False)  # If the text does not fit, raise rather than hang.
            pipe.write(text.encode())
        yield f"/dev/fd/{reading}"
