"""The benchmark's DNS server, which gives 127.0.0.1 for every name under bench.test."""

from pathlib import Path

import click

from tests.support.names import NO_ERROR, NO_SUCH_NAME, serving_names

_TTL_S = 60
# A peer finds its DNS server in resolv.conf, which cannot name a port. Port 53 needs root.
_FOR_PEERS = ("127.0.53.1", 53)
_RESOLV_CONF = f"nameserver {_FOR_PEERS[0]}\n"


def host(number):
    return f"h{number}.bench.test"


def serving(for_peers):
    def answer(name):
        return (NO_ERROR, 1) if name.endswith(".bench.test") else (NO_SUCH_NAME, None)

    return serving_names(answer, _TTL_S, _FOR_PEERS if for_peers else ("127.0.0.1", 0))


def write_resolv_conf(directory):
    (directory / "resolv.conf").write_text(_RESOLV_CONF)


def check_peer(peer):
    """A peer with the machine's resolv.conf would send thousands of lookups to a real server."""
    if Path(f"/proc/{peer.pids[0]}/root/etc/resolv.conf").read_text() != _RESOLV_CONF:
        raise click.UsageError(
            f"Start {peer.name} with the benchmark's resolv.conf, as docs/performance.md shows, "
            f"and put its own process first in {peer.name.upper()}_PIDS."
        )
