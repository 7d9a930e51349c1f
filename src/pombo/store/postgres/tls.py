"""Where libpq's defaults for TLS need help. It applies every other option by itself."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path

from pombo.store.driver import StoreError

# The options that are read here, with the variables that give their defaults.
VARIABLES = {"sslmode": "PGSSLMODE", "sslrootcert": "PGSSLROOTCERT", "sslcert": "PGSSLCERT"}


def overrides(given: Mapping[str, str]) -> dict[str, str]:
    """`given` has the options that are set, whether in the URL or anywhere else."""
    mode = given.get("sslmode")
    authorities = given.get("sslrootcert") or _at_home("root.crt")
    options: dict[str, str] = {}
    if authorities == "system" and mode == "disable":
        raise StoreError("database: sslrootcert=system cannot go with sslmode=disable.")
    if authorities == "system" or (mode == "verify-full" and not authorities):
        # The driver brings its own OpenSSL, which does not know where this system keeps them.
        # They sign for anyone, so the name must be checked too.
        system = ssl.get_default_verify_paths().cafile or "system"
        options |= {"sslmode": "verify-full", "sslrootcert": system}
    if "sslcert" not in given and not _at_home("postgresql.crt"):
        # libpq fails on a home that it cannot read, as under systemd's ProtectHome, but it goes
        # on without a certificate that does not exist.
        options["sslcert"] = str(Path(os.devnull, "none"))
    return options


def _at_home(name: str) -> str | None:
    try:
        path = Path.home() / ".postgresql" / name
        return str(path) if path.exists() else None
    except (OSError, RuntimeError):  # The second is for a user who has no home.
        return None
