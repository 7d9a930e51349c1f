"""What makes a machine more like a real deployment: distance, a slower disk and slower cores.

Pombo gets them from `--on` and from its workloads. For a peer's stores, run this module:

    python -m benchmarks.handicaps relay 15432:5432 16379:6379
    python -m benchmarks.handicaps slow-disk /tmp/slow_disk.so    # Then use it as LD_PRELOAD.
"""

import asyncio
import os
import selectors
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from tests.support.relay import Relay

_ONE_WAY_S = 0.001
_SLOW_DISK = """
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) { usleep(2000); return syscall(SYS_fsync, file); }
int fdatasync(int file) { usleep(2000); return syscall(SYS_fdatasync, file); }
"""


@contextmanager
def _running(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def distance(server_port):
    """Gives a port that leads to the server, 1 ms away in each direction."""
    arguments = "-m", "benchmarks.handicaps", "relay", f"0:{server_port}"
    with _running(*arguments, stdout=subprocess.PIPE, cwd=Path(__file__).parent.parent) as process:
        yield int(process.stdout.readline().split()[0])


@contextmanager
def slow_disk():
    """Gives the environment in which a program's every fsync takes 2 ms more."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)  # PostgreSQL may run as another user.
        _compile_slow_disk(library := f"{directory}/slow_disk.so")
        yield {"LD_PRELOAD": library}


def _compile_slow_disk(library):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"]
    subprocess.run(command, input=_SLOW_DISK, text=True, check=True)


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            process = stack.enter_context(_running("-c", "while True: pass"))
            os.sched_setaffinity(process.pid, [core])
        yield


@click.group()
def main():
    """Handicaps for a peer's stores."""


@main.command()
@click.argument("pairs", nargs=-1, required=True, metavar="PORT:SERVER_PORT...")
def relay(pairs):
    """Pass loopback ports on to servers, 1 ms later in each direction."""

    async def serve():
        for pair in pairs:
            port, server_port = map(int, pair.split(":"))
            port = await Relay(server_port, _ONE_WAY_S).listen(port)
            click.echo(f"{port} leads to {server_port}")
        await asyncio.Event().wait()

    # The timeouts of epoll, and so the timers of the usual loops, are whole milliseconds.
    asyncio.SelectorEventLoop(selectors.SelectSelector()).run_until_complete(serve())


@main.command("slow-disk")
@click.argument("library")
def write_slow_disk(library):
    """Write a library for LD_PRELOAD that adds 2 ms to each fsync."""
    _compile_slow_disk(library)


if __name__ == "__main__":
    main()
