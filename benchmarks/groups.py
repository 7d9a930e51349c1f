"""An OpenSSL configuration that is the machine's in all but the order of key exchange groups.

The first group sets the cost of a handshake: P-384 takes several times the CPU of X25519.
"""

import re
import ssl
from pathlib import Path

_DEFAULT_ORDER = "X25519:P-256:P-521:P-384"
_INCLUDE = re.compile(r"^[ \t]*\.include[ \t=]+(\S+).*", re.MULTILINE)
_GROUPS = re.compile(r"^([\w:. \t]*\b(?:Groups|Curves)[ \t]*=).*", re.MULTILINE | re.IGNORECASE)


def write_default_order(directory):
    """Returns the value for OPENSSL_CONF."""
    machine = Path(ssl.get_default_verify_paths().openssl_cafile).with_name("openssl.cnf")
    path = directory.resolve() / "openssl.cnf"
    path.write_text(_GROUPS.sub(rf"\1 {_DEFAULT_ORDER}", _with_includes(machine)))
    return str(path)


def _with_includes(path):
    if path.is_dir():
        return "\n".join(map(_with_includes, sorted([*path.glob("*.cnf"), *path.glob("*.conf")])))
    text = path.read_text() if path.exists() else ""
    return _INCLUDE.sub(lambda line: _with_includes(path.parent / line[1]), text)
