"""libpq's options for protecting a connection. Each is honoured, matched or refused.

asyncpg would build the TLS context itself, but it fails on a home that it cannot read, has no way
to use the system's authorities, and does not know `channel_binding`.
"""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, convert

from pombo.store.driver import StoreError

# Each option, with the variable that gives its default.
VARIABLES = {
    name: f"PG{name.replace('_', '').upper()}"
    for name in (
        *("sslmode", "sslrootcert", "sslcrl", "sslcrldir", "sslcert", "sslkey", "sslpassword"),
        *("sslcertmode", "ssl_min_protocol_version", "ssl_max_protocol_version", "requiressl"),
        *("channel_binding", "gssencmode", "require_auth", "requirepeer"),
    )
}
_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
# The values that can be honoured. The driver has no way to do what the others promise.
_SUPPORTED = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("disable", "allow"),
    "ssl_min_protocol_version": _VERSIONS,
    "ssl_max_protocol_version": _VERSIONS,
    "require_auth": (),
    "requirepeer": (),
}
_DEFAULT_FILES = {
    "sslrootcert": "root.crt",
    "sslcrl": "root.crl",
    "sslcert": "postgresql.crt",
    "sslkey": "postgresql.key",
}


class Tls(Struct, frozen=True):
    sslmode: str
    sslrootcert: str | None = None  # None for the system's authorities.
    sslcrl: str | None = None
    sslcrldir: str | None = None
    sslcert: str | None = None
    sslkey: str | None = None
    sslpassword: str = ""
    ssl_min_protocol_version: str = "TLSv1.2"
    ssl_max_protocol_version: str = "MAXIMUM_SUPPORTED"

    def attempts(self) -> list[ssl.SSLContext | bool]:
        """The ways to connect, in the order to try them. False is without TLS."""
        if self.sslmode == "disable":
            return [False]
        files = self.sslrootcert, self.sslcrl, self.sslcert, self.sslkey
        context = _context(self, tuple(Path(file).stat().st_mtime for file in files if file))
        orders: dict[str, list[ssl.SSLContext | bool]] = {
            "allow": [False, context],
            "prefer": [context, False],
        }
        return orders.get(self.sslmode, [context])


def choose(given: Mapping[str, str], on_socket: bool) -> Tls:
    """`given` has the options that are set, whether in the URL or anywhere else."""
    for name, values in _SUPPORTED.items():
        if name in given and given[name] not in values:
            fix = f"Set it to one of {', '.join(values)}" if values else "Remove it"
            raise _refusal(
                f"this {name} (or {VARIABLES[name]}) is not supported. {fix}. "
                "To be sure of the server, use sslmode=verify-full."
            )
    if on_socket:  # As in libpq, a Unix socket has no TLS.
        if given.get("channel_binding") == "require":
            raise _refusal("channel_binding=require needs TLS, which a Unix socket does not have.")
        return Tls("disable")
    options = _files_at_home() | dict(given)
    options["sslmode"] = _mode(options)
    if options.get("sslrootcert") == "system":
        del options["sslrootcert"]
    if options["sslmode"] in ("allow", "prefer"):  # These go on without TLS if a check fails.
        options.pop("sslrootcert", None)
        options.pop("sslcrl", None)
    if options.get("sslcertmode") == "disable":
        options.pop("sslcert", None)
    return convert(options, Tls)


def _files_at_home() -> dict[str, str]:
    """A home that cannot be read, as under systemd's ProtectHome, has no files."""
    found = {}
    for name, file in _DEFAULT_FILES.items():
        with suppress(OSError, RuntimeError):  # The second is for a user who has no home.
            if (path := Path.home() / ".postgresql" / file).exists():
                found[name] = str(path)
    return found


def _mode(options: Mapping[str, str]) -> str:
    mode = options.get("sslmode", "require" if options.get("requiressl") == "1" else "prefer")
    # Channel binding keeps out a server in the middle, and so does checking the name in the
    # certificate. The system's authorities sign for anyone, so they too need the name checked.
    for name, value in (("channel_binding", "require"), ("sslrootcert", "system")):
        if options.get(name) == value:
            if mode == "disable":
                raise _refusal(f"{name}={value} cannot go with sslmode=disable.")
            return "verify-full"
    if mode == "verify-ca" and "sslrootcert" not in options:
        raise _refusal("sslmode=verify-ca needs sslrootcert. Set that, or use verify-full.")
    return "verify-ca" if mode == "require" and "sslrootcert" in options else mode


@lru_cache(maxsize=8)
def _context(tls: Tls, _modified: tuple[float, ...]) -> ssl.SSLContext:
    """Loading the authorities is slow, so a context is kept until one of its files changes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["postgresql"])
    context.minimum_version = ssl.TLSVersion[tls.ssl_min_protocol_version.replace(".", "_")]
    context.maximum_version = ssl.TLSVersion[tls.ssl_max_protocol_version.replace(".", "_")]
    context.check_hostname = tls.sslmode == "verify-full"
    if tls.sslcert:
        context.load_cert_chain(tls.sslcert, tls.sslkey, lambda: tls.sslpassword)
    if not tls.sslmode.startswith("verify"):
        context.verify_mode = ssl.CERT_NONE
        return context
    if tls.sslrootcert:
        context.load_verify_locations(tls.sslrootcert)
    else:
        context.load_default_certs()
    if tls.sslcrl or tls.sslcrldir:
        context.load_verify_locations(tls.sslcrl, tls.sslcrldir)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    return context


def _refusal(why: str) -> StoreError:
    return StoreError(f"database: {why}")
