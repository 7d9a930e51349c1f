"""The listening socket, which is bound before the node starts and is shared by its workers."""

import socket

from pombo.config import ConfigError
from pombo.domain.targets import bracket

_BACKLOG = 4096
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen_on(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except (OSError, TypeError) as error:  # A name that cannot be encoded is a TypeError.
        reason = getattr(error, "strerror", str(error)).partition(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {bracket(host)}:{port}: {reason}. Choose another --port or --host."
        ) from None


def local_url(listener: socket.socket) -> str:
    """The URL at which this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    return f"http://{bracket(_WILDCARDS.get(host, host))}:{port}"
